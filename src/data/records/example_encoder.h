#pragma once

// From a tf.Example to a sample. Errors do not name the record: the caller knows it.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/reader.h"
#include "io/image/image.h"
#include "io/tfrecord/example.h"

namespace surefit {

/// The shape of `bytes` uint8 pixels, by the example's features "height" and "width", or else by
/// `usual`. Empty if they do not come to 1, 3 or 4 channels.
std::optional<ImageShape> raw_image_shape(const Example& example, std::size_t bytes,
                                          const ImageOptions& usual);

/// The name of a class or a category. It is valid UTF-8, so that a model's file can hold it.
std::string category_name(const Feature& feature);

/// The `bits_in_use` of the image in `column`.
int image_bits(const Example& example, const ColumnEncoding& column);

/// Of the image in `column`, which is raw pixels if its width is over 1, and else JPEG or PNG.
ImageHeader image_header(const Example& example, const ColumnEncoding& column,
                         const ImageOptions& usual);

/// An input is one image, or else float32 columns side by side.
class ExampleEncoder {
 public:
  /// `encoding` must outlive this. Throws, naming `path`, if records cannot fill its columns.
  ExampleEncoder(const Encoding& encoding, const std::string& path);

  TensorType input_type() const;
  TensorType label_type() const;
  /// With `fill`, a feature that cannot be read gets its stand-in. Returns false if all do.
  bool write_input(const Example& example, bool fill, std::byte* to) const;
  /// As `Reader::add_numbers`. Features that cannot be read add nothing.
  void add_numbers(const Example& example, std::span<Moments> columns) const;
  /// The first value that is not among its feature's categories, for a message. Empty if none is.
  std::string unseen_category(const Example& example) const;
  void write_label(const Example& example, std::byte* to) const;

 private:
  using Numbering = std::unordered_map<std::string, std::int32_t>;

  bool is_image() const { return encoding_.columns[0].kind == ColumnEncoding::Kind::Image; }
  void write_image(const Example& example, std::uint8_t* to) const;
  /// Returns false if it wrote only stand-ins.
  bool write_column(const Example& example, std::size_t index, bool fill, float* to) const;

  const Encoding& encoding_;
  ImageShape shape_;
  std::vector<Numbering> categories_;  // For each column.
  Numbering classes_;
};

}  // namespace surefit
