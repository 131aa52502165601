#include "support.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <vector>

namespace surefit::fuzzing {
namespace {

struct Folder {
  Folder() {
    if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
  }
  ~Folder() { std::filesystem::remove_all(path); }
  std::string path = std::filesystem::temp_directory_path() / "surefit-fuzz-XXXXXX";
};

}  // namespace

std::string write_file(const std::string& name, std::string_view bytes) {
  static const Folder folder;
  std::string path = folder.path + '/' + name;
  std::filesystem::remove(path);  // File systems flush a file that is written over.
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
    throw std::runtime_error("cannot write " + path);
  }
  return path;
}

void read_samples(const OpenedReader& opened) {
  std::vector<std::vector<std::byte>> buffers;
  std::vector<std::byte*> arrays;
  for (const TensorType& type : opened.reader->types()) {
    if (type.bytes() > std::size_t{1} << 22) return;  // Valid, but slow.
    arrays.push_back(buffers.emplace_back(type.bytes()).data());
  }
  for (std::int64_t i = 0; i < std::min<std::int64_t>(opened.reader->size(), 64); ++i) {
    opened.reader->origin(i);
    opened.reader->read(i, arrays);
  }
}

}  // namespace surefit::fuzzing

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    surefit::fuzzing::try_input({reinterpret_cast<const char*>(data), size});
  } catch (const surefit::InputError&) {
    // Refusing bad input is what a parser is for.
  }
  return 0;
}
