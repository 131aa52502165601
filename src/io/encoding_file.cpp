#include "io/encoding_file.h"

#include <algorithm>
#include <array>

#include "io/input_layout.h"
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
constexpr std::size_t kMostPeriods = 16;

// In the order of their enumerations.
constexpr std::array kKinds{"number", "category", "text", "image", "date"};
constexpr std::array kDecimals{".", ","};
constexpr std::array kDateOrders{"unknown", "dmy", "mdy"};
constexpr std::array kForms{"ids", "multi_hot"};

JsonMembers joined_members(JsonMembers first, const JsonMembers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string date_json(const DateEncoding& date) {
  Strings periods(date.periods.size());
  std::ranges::transform(date.periods, periods.begin(), json_number);
  return json_object({{"origin", json_number(date.origin)},
                      {"span", json_number(date.span)},
                      {"periods", json_list(periods)}});
}

/// Those that differ from their defaults.
JsonMembers optional_members(const ColumnEncoding& column) {
  const auto& [decimal, date_order, has_words] = column.spelling;
  JsonMembers members;
  if (column.is_index) members.emplace_back("is_index", "true");
  if (column.marks_bounds) members.emplace_back("marks_bounds", "true");
  if (column.marks_gaps) members.emplace_back("marks_gaps", "true");
  if (!column.unit.empty()) members.emplace_back("unit", json_string(column.unit));
  if (column.kind == Kind::Date) members.emplace_back("date", date_json(column.date));
  if (decimal != 0) members.emplace_back("decimal", json_string({&decimal, 1}));
  if (date_order != DateOrder::Unknown)
    members.emplace_back("date_order", json_string(kDateOrders[static_cast<int>(date_order)]));
  if (has_words) members.emplace_back("has_words", "true");
  return members;
}

JsonMembers optional_members(const Encoding& encoding) {
  JsonMembers members;
  const auto add = [&](const char* key, const Strings& strings) {
    if (!strings.empty()) members.emplace_back(key, json_strings(strings));
  };
  add("more_labels", encoding.more_labels);
  add("label_units", encoding.label_units);
  add("id_columns", encoding.id_columns);
  if (encoding.labels_are_flags) members.emplace_back("labels_are_flags", "true");
  return members;
}

std::int64_t lowest_version(const Encoding& encoding) {
  const auto has_any = [](const auto& part) { return !optional_members(part).empty(); };
  const bool resizes_otherwise = encoding.has(Kind::Image) &&
                                 (encoding.pixels.crop_to_aspect_ratio || encoding.pixels.bicubic);
  if (resizes_otherwise || has_any(encoding) || std::ranges::any_of(encoding.columns, has_any))
    return 3;
  return encoding.has(Kind::Image) && !encoding.pixels.truncates ? 2 : 1;
}

std::string column_json(const ColumnEncoding& column) {
  return json_object(joined_members({{"name", json_string(column.name)},
                                     {"kind", json_string(kKinds[static_cast<int>(column.kind)])},
                                     {"width", std::to_string(column.width)},
                                     {"mean", json_number(column.mean)},
                                     {"shift", json_number(column.shift)},
                                     {"scale", json_number(column.scale)},
                                     {"values", json_strings(column.values)}},
                                    optional_members(column)));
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
  if (pixels.crop_to_aspect_ratio) members.emplace_back("crop_to_aspect_ratio", "true");
  if (pixels.bicubic) members.emplace_back("bicubic", "true");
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
  value.refuse("expected one of {}, got {}", json_strings({names.begin(), names.end()}),
               value.describe());
}

Strings read_strings(const Json& list) {
  Strings strings;
  for (const Json& item : list.items()) strings.push_back(item.as<std::string>());
  return strings;
}

PixelRules read_pixel_rules(const Json& image, std::int64_t version) {
  if (version == 1 || (version > 2 && !image.has("bits"))) return {.truncates = true};
  const bool is_open = image["bits"].as<std::int64_t>() == 0;
  return {.bits = is_open ? 0 : static_cast<int>(read_size(image["bits"], 8, 16))};
}

double read_positive(const Json& value) {
  const auto number = value.as<double>();
  if (!(number > 0)) value.refuse("expected a positive number, got {}", number);
  return number;
}

DateEncoding read_date(const Json& date) {
  DateEncoding read{date["origin"].as<double>(), read_positive(date["span"])};
  for (const Json& period : date["periods"].items()) read.periods.push_back(read_positive(period));
  if (read.periods.size() > kMostPeriods)
    date["periods"].refuse("expected at most {} periods", kMostPeriods);
  return read;
}

/// A key that does not suit the column's kind stays unread, and so is refused.
void read_optional_members(const Json& column, ColumnEncoding& read) {
  if (read.kind == Kind::Category) column.read("is_index", read.is_index);
  if (read.kind == Kind::Number || read.kind == Kind::Date) {
    column.read("marks_gaps", read.marks_gaps);
    column.read("has_words", read.spelling.has_words);
  }
  if (read.kind == Kind::Number) {
    column.read("marks_bounds", read.marks_bounds);
    column.read("unit", read.unit);
    if (const auto decimal = column.find("decimal"))
      read.spelling.decimal = *kDecimals.at(read_choice<std::size_t>(*decimal, kDecimals));
  } else if (read.kind == Kind::Date) {
    read.date = read_date(column["date"]);
    if (const auto order = column.find("date_order"))
      read.spelling.date_order = read_choice<DateOrder>(*order, kDateOrders);
  }
}

void read_optional_members(const Json& root, Encoding& read) {
  if (const auto given = root.find("id_columns")) read.id_columns = read_strings(*given);
  if (const auto given = root.find("more_labels")) {
    read.more_labels = read_strings(*given);
    root.read("labels_are_flags", read.labels_are_flags);
    if (!read.classes.empty()) given->refuse("expected no classes beside several labels");
  }
  if (const auto given = root.find("label_units")) {
    read.label_units = read_strings(*given);
    if (read.label_units.size() != 1 + read.more_labels.size())
      given->refuse("expected a unit for each label");
  }
}

ColumnEncoding read_column(const Json& column, const TextOptions& text) {
  ColumnEncoding read{.name = column["name"].as<std::string>(),
                      .kind = read_choice<Kind>(column["kind"], kKinds),
                      .width = read_size(column["width"], 0, kMostValues),
                      .mean = column["mean"].as<double>(),
                      .shift = column["shift"].as<double>(),
                      .scale = read_positive(column["scale"]),
                      .values = read_strings(column["values"])};
  read_optional_members(column, read);
  if (read.kind == Kind::Text && std::ssize(read.values) + 2 > text.vocabulary_size) {
    column["values"].refuse("{} tokens and two more ids do not fit a vocabulary_size of {}",
                            read.values.size(), text.vocabulary_size);
  }
  return read;
}

}  // namespace

std::string encoding_json(const Encoding& encoding) {
  Strings columns(encoding.columns.size());
  std::ranges::transform(encoding.columns, columns.begin(), column_json);
  JsonMembers members{{"version", std::to_string(lowest_version(encoding))},
                      {"label", json_string(encoding.label)},
                      {"classes", json_strings(encoding.classes)},
                      {"columns", json_list(columns)}};
  if (encoding.has(Kind::Text) || encoding.word_pieces)
    members.emplace_back("text", text_json(encoding.text));
  if (encoding.word_pieces)
    members.emplace_back("word_pieces", word_pieces_json(*encoding.word_pieces));
  if (encoding.has(Kind::Image))
    members.emplace_back("image", image_json(encoding.image, encoding.pixels));
  std::string text = json_object(joined_members(std::move(members), optional_members(encoding)));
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
    given->read("crop_to_aspect_ratio", encoding.pixels.crop_to_aspect_ratio);
    given->read("bicubic", encoding.pixels.bicubic);
  }
  read_optional_members(root, encoding);
  const std::vector<Json> columns = root["columns"].items();
  for (const Json& column : columns) {
    const ColumnEncoding& read = encoding.columns.emplace_back(read_column(column, encoding.text));
    const char* kind = kKinds[static_cast<int>(read.kind)];
    if ((read.kind == Kind::Text || read.kind == Kind::Image) && !root.find(kind))
      root.refuse("expected the key \"{}\"", kind);
  }
  for (const InputPart& part : input_layout(encoding)) {
    if (part.start + part.width > kMostValues)
      columns[part.column].refuse("a sample would have more than {} values", kMostValues);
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
  if (labelled && json_strings(a->classes) != json_strings(b->classes)) return "the classes";
  if (labelled && a->more_labels.size() != b->more_labels.size()) return "the number of labels";
  if (a->word_pieces) return "";
  if (a->columns.size() != b->columns.size()) return "the columns";
  for (std::size_t i = 0; i < a->columns.size(); ++i) {
    const ColumnEncoding& column = a->columns[i];
    ColumnEncoding other = b->columns[i];
    other.mean = column.mean;
    other.spelling = column.spelling;
    // Images mean the same whichever format they came in.
    if (column.kind == Kind::Image && other.kind == Kind::Image) continue;
    if (column.name != other.name || column.kind != other.kind) return "the columns";
    if (column_json(column) == column_json(other)) continue;
    constexpr std::array kLearnt{"normalisation", "categories", "vocabulary", "", "dates"};
    return fmt::format("the {} of \"{}\"", kLearnt.at(static_cast<int>(column.kind)),
                       printable(column.name));
  }
  return a->has(Kind::Text) && a->text.form != b->text.form ? "the form of text" : "";
}

}  // namespace surefit
