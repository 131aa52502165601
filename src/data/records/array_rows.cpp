#include "data/records/array_rows.h"

#include "io/array_file.h"

namespace surefit {
namespace {

class ArrayRows final : public Reader {
 public:
  explicit ArrayRows(std::vector<ArrayFile> files) : files_(std::move(files)) {}

  std::int64_t size() const override { return files_[0].rows(); }
  std::vector<TensorType> types() const override {
    std::vector<TensorType> types(files_.size());
    for (std::size_t i = 0; i < files_.size(); ++i) types[i] = files_[i].row_type();
    return types;
  }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    for (std::size_t i = 0; i < files_.size(); ++i) files_[i].read_row(sample, arrays[i]);
  }
  std::string origin(std::int64_t sample) const override { return std::to_string(sample + 1); }

 private:
  std::vector<ArrayFile> files_;
};

}  // namespace

bool is_npy(const std::string& path) { return first_bytes(path, 6) == "\x93NUMPY"; }

OpenedReader open_npy(const ReadRequest& request, const std::string& labels_path) {
  std::vector<ArrayFile> files;
  files.emplace_back(request.path);
  if (request.labelled) {
    if (labels_path.empty()) {
      fail("{}: this is a single array, but labels are needed beside the inputs", request.path);
    }
    files.emplace_back(labels_path);
    if (files[1].rows() != files[0].rows()) {
      fail("{}: expected a label for each of the {} samples in {}, got {}", labels_path,
           files[0].rows(), request.path, files[1].rows());
    }
  }
  return {std::make_shared<ArrayRows>(std::move(files)),
          request.encoding ? request.encoding : std::make_shared<Encoding>()};
}

}  // namespace surefit
