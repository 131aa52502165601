#include "data/in_memory.h"

#include <utility>

#include "core/tensor_impl.h"
#include "data/image/common_shape.h"
#include "data/table/image_list.h"
#include "data/table/open.h"

namespace surefit {
namespace {

const Encoding& required_encoding(const SharedEncoding& encoding) {
  if (encoding && !encoding->columns.empty() && !encoding->is_of_arrays()) return *encoding;
  fail(
      "the model does not say how rows, texts or images become its inputs, so it takes only "
      "arrays. If it was trained on files and then saved by another Keras backend, use the file "
      "that Surefit saved, or put that file's Encoding into this one");
}

class ImageSourceReader final : public Reader {
 public:
  ImageSourceReader(std::vector<ImageSource> images, const Encoding& encoding)
      : images_(std::move(images)),
        shape_{encoding.image.height, encoding.image.width, encoding.image.channels},
        rules_(encoding.pixels) {
    check_wanted_shape(shape_, "the model");
    for (ImageSource& image : images_) {
      if (image.pixels.defined()) image.pixels = transfer(image.pixels, Device::cpu());
    }
  }

  std::int64_t size() const override { return std::ssize(images_); }
  std::vector<TensorType> types() const override { return image_types(shape_, false); }
  std::string origin(std::int64_t sample) const override {
    return images_[sample].path.empty() ? std::to_string(sample + 1) : images_[sample].path;
  }

  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    const auto& [path, bytes, pixels] = images_[sample];
    const std::string file = path.empty() ? "" : read_image_file(path);
    auto* const to = reinterpret_cast<std::uint8_t*>(arrays[0]);
    try {
      if (pixels.defined()) {
        fit_image(static_cast<const std::uint8_t*>(pixels.data()), shape_of(pixels), shape_, to,
                  rules_);
      } else {
        decode_image(path.empty() ? bytes : file, shape_, to, rules_);
      }
    } catch (const InputError& error) {
      fail("{}{}: {}", path.empty() ? "image " : "", origin(sample), error.what());
    }
  }

 private:
  static ImageShape shape_of(const Tensor& pixels) {
    const std::int64_t channels = pixels.rank() == 2 ? 1 : pixels.rank() == 3 ? pixels.dim(2) : 0;
    if (pixels.dtype() != DType::UInt8 || channels < 1 || channels > 4) {
      fail(
          "expected pixels from 0 to 255 as uint8 [height, width] or [height, width, 1 to 4 "
          "channels], got {}",
          to_string(type_of(pixels)));
    }
    check_image_size(pixels.dim(0), pixels.dim(1));
    return {pixels.dim(0), pixels.dim(1), channels};
  }

  std::vector<ImageSource> images_;
  ImageShape shape_;
  PixelRules rules_;
};

}  // namespace

Dataset open_rows(std::shared_ptr<const ConvertedTable> table, const SharedEncoding& encoding,
                  DataOptions options) {
  if (table->names.empty()) fail("the rows: expected at least one row with a named value");
  options.table.header = true;
  if (required_encoding(encoding).word_pieces && table->names.size() == 1)
    options.text_columns = table->names;
  const ReadRequest request{"the rows", std::move(options), encoding, false, std::move(table)};
  DatasetImpl data = DatasetImpl::make(open_table(request), request.path);
  data.format = Format::Table;
  return std::move(data).handle();
}

std::string only_column_of(const SharedEncoding& encoding) {
  const std::vector<ColumnEncoding>& columns = required_encoding(encoding).columns;
  if (columns[0].kind == ColumnEncoding::Kind::Image) fail("the model takes images, and not texts");
  if (columns.size() > 1) {
    fail("the model takes rows of {} columns, from {} on, and not texts", columns.size(),
         in_quotes(columns[0].name));
  }
  return columns[0].name.empty() ? "text" : columns[0].name;
}

Dataset open_images(std::vector<ImageSource> images, const SharedEncoding& encoding) {
  if (!required_encoding(encoding).has(ColumnEncoding::Kind::Image))
    fail("the model takes rows or texts, and not images");
  DatasetImpl data = DatasetImpl::make(
      {std::make_shared<ImageSourceReader>(std::move(images), *encoding), encoding}, "the images");
  data.format = Format::ImageFolder;
  return std::move(data).handle();
}

}  // namespace surefit
