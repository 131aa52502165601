#include "io/encoding_file.h"

#include <algorithm>
#include <array>

#include "io/json.h"
#include "io/stream.h"
#include "io/word_pieces.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;
using Strings = std::vector<std::string>;

/// Of a sample, so that a small file cannot ask for much memory.
constexpr std::int64_t kMostValues = std::int64_t{1} << 28;
constexpr std::int64_t kLongestSide = 65'535;

// In the order of their enumerations.
constexpr std::array kKinds{"number", "category", "text", "image"};
constexpr std::array kForms{"ids", "multi_hot"};

std::string strings_json(const Strings& strings) {
  Strings items(strings.size());
  std::ranges::transform(strings, items.begin(), json_string);
  return json_list(items);
}

std::string column_json(const ColumnEncoding& column) {
  return json_object({{"name", json_string(column.name)},
                      {"kind", json_string(kKinds[static_cast<int>(column.kind)])},
                      {"width", std::to_string(column.width)},
                      {"mean", json_number(column.mean)},
                      {"shift", json_number(column.shift)},
                      {"scale", json_number(column.scale)},
                      {"values", strings_json(column.values)}});
}

std::string text_json(const TextOptions& text) {
  return json_object({{"form", json_string(kForms[static_cast<int>(text.form)])},
                      {"vocabulary_size", std::to_string(text.vocabulary_size)},
                      {"length", std::to_string(text.length)}});
}

std::string image_json(const ImageOptions& image, const PixelRules& pixels) {
  JsonMembers members{{"height", std::to_string(image.height)},
                      {"width", std::to_string(image.width)},
                      {"channels", std::to_string(image.channels)}};
  if (!pixels.truncates) members.emplace_back("bits", std::to_string(pixels.bits));
  return json_object(members);
}

std::int64_t read_size(const Json& value, std::int64_t least, std::int64_t most) {
  const auto size = value.as<std::int64_t>();
  if (size < least || size > most)
    value.refuse("expected from {} to {}, got {}", least, most, size);
  return size;
}

template <class Enum, std::size_t Count>
Enum read_choice(const Json& value, const std::array<const char*, Count>& names) {
  const auto name = std::ranges::find(names, value.as<std::string>());
  if (name != names.end()) return static_cast<Enum>(name - names.begin());
  value.refuse("expected one of {}, got {}", strings_json({names.begin(), names.end()}),
               value.describe());
}

Strings read_strings(const Json& list) {
  Strings strings;
  for (const Json& item : list.items()) strings.push_back(item.as<std::string>());
  return strings;
}

PixelRules read_pixel_rules(const Json& image, std::int64_t version) {
  if (version == 1) return {.truncates = true};
  const bool is_open = image["bits"].as<std::int64_t>() == 0;
  return {.bits = is_open ? 0 : static_cast<int>(read_size(image["bits"], 8, 16))};
}

ColumnEncoding read_column(const Json& column, const TextOptions& text) {
  ColumnEncoding read{.name = column["name"].as<std::string>(),
                      .kind = read_choice<Kind>(column["kind"], kKinds),
                      .width = read_size(column["width"], 0, kMostValues),
                      .mean = column["mean"].as<double>(),
                      .shift = column["shift"].as<double>(),
                      .scale = column["scale"].as<double>(),
                      .values = read_strings(column["values"])};
  if (!(read.scale > 0)) column["scale"].refuse("expected a positive number, got {}", read.scale);
  if (read.kind == Kind::Text && std::ssize(read.values) + 2 > text.vocabulary_size) {
    column["values"].refuse("{} tokens and two more ids do not fit a vocabulary_size of {}",
                            read.values.size(), text.vocabulary_size);
  }
  return read;
}

std::int64_t values_in(const ColumnEncoding& column, const Encoding& encoding) {
  const auto& [height, width, channels] = encoding.image;
  switch (column.kind) {
    case Kind::Number: return column.width;
    case Kind::Category: return std::ssize(column.values);
    case Kind::Image: return height * width * channels;
    case Kind::Text: break;
  }
  return encoding.text.form == TextForm::Ids ? encoding.text.length : encoding.text.vocabulary_size;
}

}  // namespace

std::string encoding_json(const Encoding& encoding) {
  Strings columns(encoding.columns.size());
  std::ranges::transform(encoding.columns, columns.begin(), column_json);
  const bool has_rules = encoding.has(Kind::Image) && !encoding.pixels.truncates;
  JsonMembers members{{"version", std::to_string(has_rules ? kEncodingVersion : 1)},
                      {"label", json_string(encoding.label)},
                      {"classes", strings_json(encoding.classes)},
                      {"columns", json_list(columns)}};
  if (encoding.has(Kind::Text) || encoding.word_pieces)
    members.emplace_back("text", text_json(encoding.text));
  if (encoding.word_pieces)
    members.emplace_back("word_pieces", word_pieces_json(*encoding.word_pieces));
  if (encoding.has(Kind::Image))
    members.emplace_back("image", image_json(encoding.image, encoding.pixels));
  std::string text = json_object(members);
  if (text.size() > kMaxEncodingBytes) {
    fail(
        "the classes, categories and vocabulary take {} MiB, and a model's file holds {}; use a "
        "smaller vocabulary, or ignore a column",
        text.size() >> 20, kMaxEncodingBytes >> 20);
  }
  return text;
}

Encoding parse_encoding(std::string_view text, const std::string& name) {
  const Json root = Json::parse(text, name);
  const auto version = root["version"].as<std::int64_t>();
  if (version < 1 || version > kEncodingVersion) {
    root["version"].refuse("this Surefit reads versions 1 to {}, got {}; load it with a newer one",
                           kEncodingVersion, version);
  }
  Encoding encoding{.label = root["label"].as<std::string>(),
                    .classes = read_strings(root["classes"])};
  if (const auto given = root.find("text")) {
    encoding.text = {read_choice<TextForm>((*given)["form"], kForms),
                     read_size((*given)["vocabulary_size"], 2, kMostValues),
                     read_size((*given)["length"], 0, kMostValues)};
  }
  if (const auto given = root.find("image")) {
    encoding.image = {read_size((*given)["height"], 1, kLongestSide),
                      read_size((*given)["width"], 1, kLongestSide),
                      read_size((*given)["channels"], 1, 4)};
    encoding.pixels = read_pixel_rules(*given, version);
  }
  std::int64_t values = 0;
  for (const Json& column : root["columns"].items()) {
    const ColumnEncoding& read = encoding.columns.emplace_back(read_column(column, encoding.text));
    const char* kind = kKinds[static_cast<int>(read.kind)];
    if (read.kind >= Kind::Text && !root.find(kind)) root.refuse("expected the key \"{}\"", kind);
    values += values_in(read, encoding);
    if (values > kMostValues) column.refuse("a sample would have more than {} values", kMostValues);
  }
  if (const auto given = root.find("word_pieces")) {
    encoding.word_pieces = std::make_shared<WordPieces>(parse_word_pieces(*given));
    if (encoding.text.form != TextForm::Ids || encoding.text.length < 2 ||
        std::ssize(encoding.columns) != (encoding.has(Kind::Text) ? 1 : 0)) {
      given->refuse("expected beside it one column of text, as at least two ids");
    }
  }
  root.refuse_unread_keys();
  return encoding;
}

std::string encoding_difference(const SharedEncoding& a, const SharedEncoding& b, bool labelled) {
  if (!a || !b || a == b) return "";
  if (a->word_pieces != b->word_pieces &&
      (!a->word_pieces || !b->word_pieces || *a->word_pieces != *b->word_pieces)) {
    return "the tokenizer";
  }
  if (a->is_only_tokenizer() || b->is_only_tokenizer()) return "";
  if (labelled && strings_json(a->classes) != strings_json(b->classes)) return "the classes";
  if (a->word_pieces) return "";
  if (a->columns.size() != b->columns.size()) return "the columns";
  for (std::size_t i = 0; i < a->columns.size(); ++i) {
    const ColumnEncoding& column = a->columns[i];
    ColumnEncoding other = b->columns[i];
    other.mean = column.mean;
    // Images mean the same whichever format they came in.
    if (column.kind == Kind::Image && other.kind == Kind::Image) continue;
    if (column.name != other.name || column.kind != other.kind) return "the columns";
    if (column_json(column) == column_json(other)) continue;
    constexpr std::array kLearnt{"normalisation", "categories", "vocabulary"};
    return fmt::format("the {} of \"{}\"", kLearnt.at(static_cast<int>(column.kind)),
                       printable(column.name));
  }
  return a->has(Kind::Text) && a->text.form != b->text.form ? "the form of text" : "";
}

}  // namespace surefit
