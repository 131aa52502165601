#include "data/records/example_encoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "data/image/common_shape.h"
#include "io/stream.h"
#include "io/valid_utf8.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;

const Feature& required(const Example& example, const std::string& name) {
  const Feature* feature = example.find(name);
  if (feature == nullptr) fail("the feature \"{}\" is missing", printable(name));
  return *feature;
}

const Feature& single(const Example& example, const std::string& name) {
  const Feature& feature = required(example, name);
  if (feature.size() != 1) {
    fail("expected one value in the feature \"{}\", got {}", printable(name), feature.size());
  }
  if (feature.numbers() == 1 && !std::isfinite(feature.number(0))) {
    fail("the feature \"{}\" holds {}", printable(name), feature.number(0));
  }
  return feature;
}

std::string_view image_bytes(const Example& example, const std::string& name) {
  const Feature& feature = single(example, name);
  if (feature.strings.empty()) fail("expected an image in \"{}\", got a number", printable(name));
  return feature.strings[0];
}

std::int64_t width_of(const ColumnEncoding& column) {
  return column.kind == Kind::Category ? std::ssize(column.values) : column.width;
}

float scaled(const ColumnEncoding& column, double value) {
  const double result = (value - column.shift) / column.scale;
  if (!(std::abs(result) <= std::numeric_limits<float>::max())) {
    fail("the feature \"{}\" holds {}", printable(column.name), value);
  }
  return static_cast<float>(result);
}

// Calls `visit(place, number)`. One string of raw bytes counts as a number for each.
template <class Visit>
void for_each_number(const Feature& feature, const ColumnEncoding& column, const Visit& visit) {
  const bool raw = feature.strings.size() == 1 && column.width > 1;
  const std::size_t count = raw ? feature.strings[0].size() : feature.numbers();
  if (count != column.width) {
    fail("expected {} numbers in the feature \"{}\", got {}", column.width, printable(column.name),
         raw || feature.strings.empty() ? std::to_string(count) : "text");
  }
  for (std::size_t i = 0; i < count; ++i) {
    visit(i, raw ? static_cast<std::uint8_t>(feature.strings[0][i]) : feature.number(i));
  }
}

}  // namespace

std::optional<ImageShape> raw_image_shape(const Example& example, std::size_t bytes,
                                          const ImageOptions& usual) {
  const auto side = [&](const std::string& name, std::int64_t otherwise) {
    const Feature* feature = example.find(name);
    if (feature == nullptr) feature = example.find("image/" + name);
    return feature != nullptr && feature->integers.size() == 1 ? feature->integers[0] : otherwise;
  };
  ImageShape shape{side("height", usual.height), side("width", usual.width)};
  if (std::min(shape.height, shape.width) < 1 ||
      std::max(shape.height, shape.width) > kMaxImageSide) {
    return std::nullopt;
  }
  // Otherwise grey float32 pixels would pass for four channels.
  const std::int64_t stated = side("depth", side("channels", usual.channels == 4 ? 4 : 0));
  for (const int channels : {1, 3, 4}) {
    shape.channels = channels;
    if (shape.bytes() == bytes && (channels < 4 || stated == 4)) return shape;
  }
  return std::nullopt;
}

std::string category_name(const Feature& feature) { return escaped_utf8(feature.text()); }

int image_bits(const Example& example, const ColumnEncoding& column) {
  return column.width == 1 ? bits_in_use(image_bytes(example, column.name)) : 0;
}

ImageHeader image_header(const Example& example, const ColumnEncoding& column,
                         const ImageOptions& usual) {
  const std::string_view bytes = image_bytes(example, column.name);
  if (column.width == 1) return read_image_header(bytes);
  const auto shape = raw_image_shape(example, bytes.size(), usual);
  if (!shape) {
    fail("the {} bytes of \"{}\" are not pixels of the image's height and width", bytes.size(),
         printable(column.name));
  }
  return {*shape};
}

ExampleEncoder::ExampleEncoder(const Encoding& encoding, const std::string& path)
    : encoding_(encoding),
      shape_{encoding_.image.height, encoding_.image.width, encoding_.image.channels} {
  const auto numbered = [](const std::vector<std::string>& names) {
    Numbering numbering;
    for (std::size_t i = 0; i < names.size(); ++i) numbering.emplace(names[i], i);
    return numbering;
  };
  if (encoding_.columns.empty()) fail("{}: the training set had no named features", path);
  for (const ColumnEncoding& column : encoding_.columns) {
    const bool is_of_tables = column.kind == Kind::Text || column.kind == Kind::Date ||
                              column.is_index || column.marks_bounds || column.marks_gaps;
    if (is_of_tables || (column.kind == Kind::Image && encoding_.columns.size() > 1)) {
      fail("{}: the training set's column \"{}\" cannot be read from a tf.Example", path,
           column.name);
    }
    categories_.push_back(numbered(column.values));
  }
  if (is_image()) check_wanted_shape(shape_, path);
  classes_ = numbered(encoding_.classes);
}

TensorType ExampleEncoder::input_type() const {
  if (is_image()) return image_types(shape_, false)[0];
  std::int64_t width = 0;
  for (const ColumnEncoding& column : encoding_.columns) width += width_of(column);
  return {{width}, DType::Float32};
}

TensorType ExampleEncoder::label_type() const {
  return {{}, classes_.empty() ? DType::Float32 : DType::Int32};
}

bool ExampleEncoder::write_input(const Example& example, bool fill, std::byte* to) const {
  auto* numbers = reinterpret_cast<float*>(to);
  bool has_any = false;
  for (std::size_t i = 0; i < encoding_.columns.size(); ++i) {
    const ColumnEncoding& column = encoding_.columns[i];
    try {
      if (is_image()) {
        write_image(example, reinterpret_cast<std::uint8_t*>(to));
        return true;
      }
      has_any = write_column(example, i, fill, numbers) || has_any;
    } catch (const InputError&) {
      if (!fill) throw;
      if (is_image()) {
        std::memset(to, 0, shape_.bytes());
        return false;
      }
      std::fill_n(numbers, width_of(column),
                  column.kind == Kind::Number ? scaled(column, column.mean) : 0);
    }
    numbers += width_of(column);
  }
  return has_any;
}

void ExampleEncoder::add_numbers(const Example& example, std::span<Moments> columns) const {
  for (std::size_t i = 0; i < encoding_.columns.size(); ++i) {
    const ColumnEncoding& column = encoding_.columns[i];
    if (column.kind != Kind::Number) continue;
    try {
      for_each_number(required(example, column.name), column,
                      [&](std::size_t, double value) { columns[i].add(value); });
    } catch (const InputError&) {
      continue;
    }
  }
}

std::string ExampleEncoder::unseen_category(const Example& example) const {
  for (std::size_t i = 0; i < encoding_.columns.size(); ++i) {
    const ColumnEncoding& column = encoding_.columns[i];
    if (column.kind != Kind::Category) continue;
    const Feature& feature = single(example, column.name);
    if (categories_[i].contains(category_name(feature))) continue;
    return fmt::format(R"(feature "{}": "{}")", printable(column.name), printable(feature.text()));
  }
  return "";
}

void ExampleEncoder::write_image(const Example& example, std::uint8_t* to) const {
  const ColumnEncoding& column = encoding_.columns[0];
  const std::string_view bytes = image_bytes(example, column.name);
  if (column.width == 1) return decode_image(bytes, shape_, to, encoding_.pixels);
  fit_image(reinterpret_cast<const std::uint8_t*>(bytes.data()),
            image_header(example, column, encoding_.image).shape, shape_, to, encoding_.pixels);
}

bool ExampleEncoder::write_column(const Example& example, std::size_t index, bool fill,
                                  float* to) const {
  const ColumnEncoding& column = encoding_.columns[index];
  if (column.kind == Kind::Number) {
    bool has_any = false;
    for_each_number(required(example, column.name), column, [&](std::size_t i, double value) {
      has_any = has_any || std::isfinite(value);
      to[i] = scaled(column, fill && !std::isfinite(value) ? column.mean : value);
    });
    return has_any;
  }
  std::fill_n(to, column.values.size(), 0.0F);
  const auto found = categories_[index].find(category_name(single(example, column.name)));
  if (found != categories_[index].end()) to[found->second] = 1;
  return true;
}

void ExampleEncoder::write_label(const Example& example, std::byte* to) const {
  const Feature& label = single(example, encoding_.label);
  if (classes_.empty()) {
    if (label.numbers() == 0)
      fail("expected a number as the label, got \"{}\"", printable(label.text()));
    const auto number = static_cast<float>(label.number(0));
    std::memcpy(to, &number, sizeof number);
    return;
  }
  const auto found = classes_.find(category_name(label));
  if (found == classes_.end())
    fail("the training set has no class \"{}\"", printable(label.text()));
  std::memcpy(to, &found->second, sizeof found->second);
}

}  // namespace surefit
