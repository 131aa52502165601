#include "support/keras_reference.h"

#include <fstream>
#include <sstream>

#include "core/errors.h"
#include "core/shape.h"

namespace surefit::testing {

Tensor keras(const std::string& name) {
  constexpr const char* kPath = "tests/data/keras_reference.txt";
  std::ifstream file(kPath);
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
  fail<Error>("{} has no readable array \"{}\"", kPath, name);
}

}  // namespace surefit::testing
