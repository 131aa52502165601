#include "io/input_layout.h"

namespace surefit {

std::vector<InputPart> input_layout(const Encoding& encoding) {
  using Part = InputPart::Kind;
  const TextOptions& text = encoding.text;
  const ImageOptions& image = encoding.image;
  std::vector<InputPart> parts;
  std::int64_t start = 0;
  for (std::size_t i = 0; i < encoding.columns.size(); ++i) {
    const ColumnEncoding& column = encoding.columns[i];
    const auto add = [&](Part kind, std::int64_t width, std::int64_t size = 0) {
      if (width > 0) parts.push_back({kind, i, start, width, size});
      start += width;
    };
    const std::int64_t values = std::ssize(column.values);
    switch (column.kind) {
      case ColumnEncoding::Kind::Number: add(Part::Number, column.width); break;
      case ColumnEncoding::Kind::Category:
        column.is_index ? add(Part::Index, 1, values + 1) : add(Part::OneHot, values);
        break;
      case ColumnEncoding::Kind::Text:
        add(Part::Text, text.form == TextForm::Ids ? text.length : text.vocabulary_size);
        break;
      case ColumnEncoding::Kind::Image:
        add(Part::Pixels, image.height * image.width * image.channels);
        break;
      case ColumnEncoding::Kind::Date:
        add(Part::Number, 1);
        add(Part::Cycle, 2 * std::ssize(column.date.periods));
        break;
    }
    add(Part::Flag, column.marks_bounds ? 1 : 0);
    add(Part::Flag, column.marks_gaps ? 1 : 0);
  }
  return parts;
}

}  // namespace surefit
