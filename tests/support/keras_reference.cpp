#include "support/keras_reference.h"

#include <fstream>
#include <sstream>

#include "core/errors.h"
#include "core/shape.h"

namespace surefit::testing {
namespace {

Tensor read_array(const char* path, const std::string& name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(name + " ")) continue;
    std::istringstream words(line.substr(name.size()));
    std::size_t rank = 0;
    words >> rank;
    Shape shape(rank);
    for (std::int64_t& size : shape) words >> size;
    std::vector<float> values(element_count(shape));
    for (float& value : values) words >> value;
    if (words) return Tensor::from(values, shape);
  }
  fail<Error>("{} has no readable array \"{}\"", path, name);
}

}  // namespace

Tensor keras(const std::string& name) { return read_array("tests/data/keras_reference.txt", name); }

Tensor training_reference(const std::string& name) {
  return read_array("tests/data/training_reference.txt", name);
}

}  // namespace surefit::testing
