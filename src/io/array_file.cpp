#include "io/array_file.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace surefit {
namespace {

class RowStream final : public InputStream {
 public:
  RowStream(const RandomAccessFile& file, std::int64_t row, std::uint64_t start, std::uint64_t size)
      : InputStream(fmt::format("{}: row {}", file.path(), row), size),
        file_(file),
        start_(start) {}

 private:
  std::size_t read_some(void* to, std::size_t size) override {
    size = std::min<std::uint64_t>(size, most_left());
    file_.read(start_ + offset(), to, size);
    return size;
  }

  const RandomAccessFile& file_;
  std::uint64_t start_;
};

}  // namespace

ArrayFile::ArrayFile(const std::string& path) {
  const auto stream = open_file(path);
  const ArrayLayout layout = read_array_header(*stream);
  const TensorType type = checked_array_type(*stream, layout);
  if (type.shape.empty() || type.size() == 0) {
    fail("{}: expected samples along the first axis, got an array of shape {}", path,
         to_string(type.shape));
  }
  rows_ = type.shape[0];
  row_layout_ = layout;
  row_layout_.shape.erase(row_layout_.shape.begin());
  row_type_ = {row_layout_.shape, type.dtype};
  row_bytes_ = row_type_.size() * layout.width;

  const std::uint64_t header_bytes = stream->offset();
  if (stream->is_plain_file()) {
    file_ = std::make_unique<RandomAccessFile>(path);
    start_ = header_bytes;
  } else {
    file_ = std::make_unique<RandomAccessFile>(RandomAccessFile::temporary(path));
    file_->append(*stream);
  }
  if (const std::uint64_t found = file_->size() - start_; found != rows_ * row_bytes_) {
    stream->fail_at(header_bytes, "expected the {} bytes of a {} array, but {} follow",
                    rows_ * row_bytes_, to_string(layout.shape), found);
  }
  if (layout.column_major && row_type_.size() > 1) gather_rows();
}

// A column-major row has each element on a different page. Gathered, it is still column-major.
void ArrayFile::gather_rows() {
  constexpr std::uint64_t kBlockBytes = 16 << 20;
  const std::int64_t width = row_layout_.width, columns = row_type_.size();
  const auto block_rows =
      std::clamp<std::int64_t>(static_cast<std::int64_t>(kBlockBytes / row_bytes_), 1, rows_);
  auto gathered = std::make_unique<RandomAccessFile>(RandomAccessFile::temporary(file_->path()));
  std::vector<char> column(block_rows * width), block(block_rows * row_bytes_);
  for (std::int64_t first = 0; first < rows_; first += block_rows) {
    const std::int64_t count = std::min(block_rows, rows_ - first);
    for (std::int64_t c = 0; c < columns; ++c) {
      file_->read(start_ + (c * rows_ + first) * width, column.data(), count * width);
      for (std::int64_t r = 0; r < count; ++r) {
        std::memcpy(&block[(r * columns + c) * width], &column[r * width], width);
      }
    }
    gathered->append({block.data(), count * row_bytes_});
  }
  file_ = std::move(gathered);
  start_ = 0;
}

void ArrayFile::read_row(std::int64_t row, std::byte* to) const {
  RowStream stream(*file_, row, start_ + row * row_bytes_, row_bytes_);
  read_array_elements(stream, row_layout_, to);
}

}  // namespace surefit
