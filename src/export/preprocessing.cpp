#include "export/preprocessing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numbers>
#include <utility>

#include "io/encoding_file.h"
#include "io/json.h"
#include "io/utf8_stream.h"
#include "io/word_pieces.h"
#include "surefit/layers.h"
#include "surefit/ops.h"

namespace surefit::exporting {
namespace {

using Kind = ColumnEncoding::Kind;
using Notes = std::vector<std::string>;

Tensor as_columns(const Tensor& x) { return reshape(cast(x, DType::Float32), {x.dim(0), -1}); }

/// A sample's values for one column, as EncodedRows writes them. It takes its inputs from `next`.
void encode_column(const ColumnEncoding& column, Tensors::const_iterator& next, Tensors& parts) {
  const Tensor& x = *next++;
  if (column.kind == Kind::Text || column.is_index) return parts.push_back(as_columns(x));
  if (column.kind == Kind::Category)
    return parts.push_back(one_hot(x - 1, std::ssize(column.values)));
  const Tensor is_missing = is_nan(x);
  if (column.kind == Kind::Number) {
    Tensor value = where(is_missing, column.mean, x);
    if (column.is_scaled()) value = (cast(value, DType::Float64) - column.shift) / column.scale;
    parts.push_back(as_columns(value));
    if (column.marks_bounds) parts.push_back(as_columns(*next++));
  } else {
    const auto add = [&](const Tensor& y) { parts.push_back(as_columns(where(is_missing, 0, y))); };
    add((x - column.date.origin) / column.date.span);
    for (const double period : column.date.periods) {
      const Tensor angle = cast(mod(x, period) * (2 * std::numbers::pi / period), DType::Float32);
      add(sin(angle));
      add(cos(angle));
    }
  }
  if (column.marks_gaps) parts.push_back(as_columns(is_missing));
}

std::vector<ExportedInput> inputs_of_columns(const Encoding& encoding) {
  std::vector<ExportedInput> inputs;
  for (const ColumnEncoding& column : encoding.columns) {
    ExportedInput& input = inputs.emplace_back(ExportedInput{column.name, {{kAnySize}}});
    if (column.kind == Kind::Category) {
      input.type.dtype = DType::Int64;
      input.categories = column.values;
    } else if (column.kind == Kind::Date) {
      input.type.dtype = DType::Float64;
    } else if (column.kind == Kind::Text) {
      input.type.shape.push_back(encoding.text.vocabulary_size);
    } else if (column.width > 1) {
      input.type.shape.push_back(column.width);
    }
    if (column.marks_bounds) inputs.push_back({column.name + ".bound", {{kAnySize}}});
  }
  return inputs;
}

Notes notes_on_columns(const Encoding& encoding) {
  Notes notes{"Give each column as the input of its name, with one value for each row."};
  const auto note = [&](const auto& applies, std::string_view advice) {
    std::vector<std::string> names;
    for (const ColumnEncoding& column : encoding.columns) {
      if (applies(column)) names.push_back(in_quotes(column.name));
    }
    if (!names.empty()) notes.push_back(fmt::format("{}: {}", fmt::join(names, ", "), advice));
  };
  const auto of_kind = [](Kind kind) {
    return [kind](const ColumnEncoding& column) { return column.kind == kind; };
  };
  note(of_kind(Kind::Number), "give float32 numbers without units, and NaN for a missing one.");
  note([](const ColumnEncoding& column) { return column.marks_bounds; },
       "in the input that ends in .bound, give -1 for a value such as <5, 1 for >5, and else 0.");
  note(of_kind(Kind::Category),
       "give strings, spelt as in the metadata \"encoding\". Any other counts as missing.");
  note(
      of_kind(Kind::Date),
      "give float64 seconds since 1970, by the clock as it is written, and NaN for a missing one.");
  return notes;
}

std::string note_on_texts(const Encoding& encoding) {
  const TextOptions& text = encoding.text;
  if (encoding.word_pieces) {
    return fmt::format(
        "Turn each text into at most {} token ids with the model's own tokenizer, and pad them on "
        "the right with {}.",
        text.length, encoding.word_pieces->id_of(WordPieces::Padding));
  }
  return fmt::format(
      "Case-fold each text, and split it into runs of letters and digits, with any apostrophes "
      "inside them. Word i of its column in the metadata \"encoding\" has the id i + 2, and any "
      "other word 1. {}",
      text.form == TextForm::Ids
          ? fmt::format("Give the last {} ids, padded on the right with 0.", text.length)
          : fmt::format("Give {} values, with 1 at each id that occurs.", text.vocabulary_size));
}

std::string note_on_images(const Encoding& encoding) {
  return fmt::format(
      "{} each image to {} high and {} wide with a {} filter, and give its {} as values from 0 to "
      "255, with the channels last.",
      encoding.pixels.crop_to_aspect_ratio ? "Crop the centre of and resize" : "Resize",
      encoding.image.height, encoding.image.width, encoding.pixels.bicubic ? "bicubic" : "bilinear",
      encoding.image.channels == 1   ? "grey pixels"
      : encoding.image.channels == 3 ? "RGB pixels"
                                     : "RGBA pixels");
}

/// Puts `before`, which gives the model's one input, in front of it.
void prepend(ExportedFunction& exported, std::function<Tensor(const Tensors&)> before) {
  exported.function = [model = std::move(exported.function), before = std::move(before)](
                          const Tensors& inputs) { return model({before(inputs)}); };
}

void add_scaling(ExportedFunction& exported, const Encoding& encoding) {
  std::vector<float> shifts, scales;
  for (const ColumnEncoding& column : encoding.columns) {
    shifts.push_back(static_cast<float>(column.shift));
    scales.push_back(static_cast<float>(column.scale));
  }
  prepend(exported, [shift = Tensor::from(shifts), scale = Tensor::from(scales)](const Tensors& x) {
    return (x[0] - shift) / scale;
  });
}

}  // namespace

Notes add_preprocessing(ExportedFunction& exported, const Encoding& encoding) {
  Notes notes;
  if (exported.inputs.size() != 1) return notes;
  if (encoding.is_of_arrays()) {
    if (std::ranges::any_of(encoding.columns, &ColumnEncoding::is_scaled))
      add_scaling(exported, encoding);
  } else if (encoding.has(Kind::Image)) {
    notes.push_back(note_on_images(encoding));
  } else if (encoding.columns.size() > 1 ||
             (!encoding.columns.empty() && !encoding.has(Kind::Text))) {
    notes = notes_on_columns(encoding);
    exported.inputs = inputs_of_columns(encoding);
    prepend(exported, [columns = encoding.columns](const Tensors& inputs) {
      Tensors parts;
      auto next = inputs.begin();
      for (const ColumnEncoding& column : columns) encode_column(column, next, parts);
      return concatenate(parts, 1);
    });
  }
  if (encoding.has(Kind::Text)) notes.push_back(note_on_texts(encoding));
  if (!encoding.classes.empty())
    notes.emplace_back(
        "The metadata \"classes\" names the classes, in the order of their numbers.");
  return notes;
}

std::map<std::string, std::string> metadata_of(const Encoding& encoding) {
  std::map<std::string, std::string> metadata{{"encoding", encoding_json(encoding)}};
  if (!encoding.classes.empty()) metadata["classes"] = json_strings(encoding.classes);
  if (!encoding.label.empty()) {
    std::vector<std::string> labels = encoding.more_labels;
    labels.insert(labels.begin(), encoding.label);
    metadata["labels"] = json_strings(labels);
  }
  return metadata;
}

}  // namespace surefit::exporting
