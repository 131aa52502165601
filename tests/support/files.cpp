#include "support/files.h"

#include <zip.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "core/errors.h"

namespace surefit::testing {

namespace fs = std::filesystem;

ScratchFolder::ScratchFolder() : path_(fs::temp_directory_path() / "surefit-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail<Error>("cannot make {}", path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string ScratchFolder::write(const std::string& name, const std::string& bytes) const {
  const fs::path file = fs::path(path_) / name;
  fs::create_directories(file.parent_path());
  if (!(std::ofstream(file, std::ios::binary) << bytes << std::flush)) {
    fail<Error>("cannot write {}", file.string());
  }
  return file;
}

std::string ScratchFolder::write_zip(const std::string& name,
                                     const std::map<std::string, std::string>& members,
                                     bool deflate) const {
  std::string file = write(name, "");
  zip_t* archive = zip_open(file.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) fail<Error>("cannot make {}", file);
  for (const auto& [member, bytes] : members) {
    zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive, member.c_str(), source, 0);
    zip_set_file_compression(archive, index, deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
  }
  if (zip_close(archive) != 0) fail<Error>("cannot write {}", file);
  return file;
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail<Error>("cannot read {}", path);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string gzipped(const std::string& bytes) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/file.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  if (gzclose(file) != Z_OK) fail<Error>("cannot write {}", path);
  return read_file(path);
}

std::string npy_file(const std::string& header, const std::string& elements) {
  const std::size_t length = header.size() + 1;
  return std::string("\x93NUMPY\1") + '\0' + static_cast<char>(length) +
         static_cast<char>(length >> 8) + header + '\n' + elements;
}

std::string npy_file(const std::string& descr, const Shape& shape, const std::string& elements,
                     bool fortran_order) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{}, ", size);
  return npy_file(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}", descr,
                              fortran_order ? "True" : "False", sizes),
                  elements);
}

std::string npy_file(const Tensor& tensor) {
  const std::size_t width = size_of(tensor.dtype());
  const char kind = to_string(tensor.dtype())[0];
  return npy_file(fmt::format("={}{}", kind, width), tensor.shape(),
                  {static_cast<const char*>(tensor.data()), tensor.size() * width});
}

std::string idx_file(int type, const Shape& shape, const std::string& elements) {
  std::string file{0, 0, static_cast<char>(type), static_cast<char>(shape.size())};
  for (const std::int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) file += static_cast<char>(size >> shift);
  }
  return file + elements;
}

std::string sequential_json(const std::string& layers, const std::string& compile_config) {
  return fmt::format(
      R"({{"class_name": "Sequential", "config": {{"layers": [{}]}}, "compile_config": {}}})",
      layers, compile_config);
}

}  // namespace surefit::testing
