#include "io/table/json_rows.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

namespace surefit {
namespace {

constexpr std::size_t kMaxJsonColumns = 10'000;
constexpr std::size_t kMaxJsonNameBytes = 1000;
constexpr std::size_t kMaxRowDepth = 16;
constexpr std::size_t kMaxJsonListBytes = std::size_t{1} << 30;

/// Takes the parser's events. Its errors do not say where they are.
class RowCollector final : public nlohmann::json::json_sax_t {
 public:
  explicit RowCollector(ConvertedTable& table) : table_(table) {}

  /// `line` is 0 if the text is a list of rows.
  void parse(std::string_view text, std::int64_t line) {
    is_list_ = line == 0;
    line_ = is_list_ ? 1 : line;
    nlohmann::json::sax_parse(text.begin(), text.end(), static_cast<json_sax*>(this));
  }

  std::int64_t line() const { return line_; }
  /// Whether all there was is one object of columns, as pandas writes by default.
  bool has_only_columns() const { return rows_ == 1 && !has_plain_value_ && table_.width() > 0; }

  bool null() override { return add(""); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override { return add(std::to_string(value), true); }
  bool number_unsigned(std::uint64_t value) override { return add(std::to_string(value), true); }
  bool number_float(double value, const std::string& /*text*/) override {
    return add(fmt::format("{}", value), true);
  }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return add(""); }
  bool key(std::string& key) override {
    set_name(key);
    return true;
  }

  bool start_object(std::size_t /*size*/) override { return open(false); }
  bool start_array(std::size_t /*size*/) override {
    if (levels_.empty() && std::exchange(is_list_, false)) return true;
    return open(true);
  }
  bool end_array() override {
    if (!levels_.empty()) levels_.pop_back();
    return true;
  }
  bool end_object() override {
    levels_.pop_back();
    if (!levels_.empty()) return true;
    table_.end_row(line_++);
    ++rows_;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& token,
                   const nlohmann::json::exception& /*error*/) override {
    fail("at byte {}: expected JSON, got {}", position, in_quotes(token));
  }

 private:
  struct Level {
    std::size_t prefix;  // The size of the name that leads here.
    bool is_list;
    std::size_t items = 0;
  };

  void set_name(std::string_view part) {
    name_.resize(levels_.back().prefix);
    name_.append(levels_.size() > 1 ? "." : "").append(part);
    if (name_.size() > kMaxJsonNameBytes)
      fail("a name is longer than {} bytes, the limit", kMaxJsonNameBytes);
  }

  void begin_value() {
    if (levels_.empty()) fail("expected an object for each row, such as {{\"size\": 3}}");
    if (levels_.back().is_list) set_name(std::to_string(levels_.back().items++));
  }

  bool open(bool is_list) {
    if (is_list || !levels_.empty()) begin_value();
    if (levels_.size() == kMaxRowDepth)
      fail("the row is nested more than {} levels deep, the limit", kMaxRowDepth);
    levels_.push_back({levels_.empty() ? 0 : name_.size(), is_list});
    return true;
  }

  bool add(std::string_view text, bool is_number = false) {
    begin_value();
    has_plain_value_ = has_plain_value_ || levels_.size() == 1;
    const auto [entry, is_new] = columns_.try_emplace(name_, Column{columns_.size()});
    if (columns_.size() > kMaxJsonColumns)
      fail("{} makes more than {} columns, the limit", in_quotes(name_), kMaxJsonColumns);
    if (is_new) table_.names.push_back(name_);
    if (std::exchange(entry->second.last_row, rows_) == rows_)
      fail("the row has {} twice", in_quotes(name_));
    table_.add_cell(entry->second.number, text, is_number);
    return true;
  }

  struct Column {
    std::size_t number;
    std::int64_t last_row = -1;
  };

  ConvertedTable& table_;
  std::unordered_map<std::string, Column> columns_;
  std::vector<Level> levels_;
  std::string name_;
  std::int64_t line_ = 0;
  std::int64_t rows_ = 0;
  bool is_list_ = false;
  bool has_plain_value_ = false;
};

// Python's json module writes NaN and Infinity, which JSON lacks. They become null.
void replace_non_finite(std::string& text) {
  if (text.find("NaN") == text.npos && text.find("Infinity") == text.npos) return;
  std::string valid;
  bool is_quoted = false;
  for (std::string_view rest = text; !rest.empty();) {
    std::size_t length = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!is_quoted && rest.starts_with(word)) length = word.size();
    }
    if (length > 0) {
      valid += "null";
    } else {
      length = std::min<std::size_t>(is_quoted && rest[0] == '\\' ? 2 : 1, rest.size());
      is_quoted = is_quoted != (rest[0] == '"');
      valid += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  text = std::move(valid);
}

}  // namespace

ConvertedTable read_json_rows(Utf8Stream& text) {
  ConvertedTable table;
  RowCollector rows(table);
  const auto parse = [&](std::string part, std::int64_t line) {
    if (trim_padding(part).empty()) return;
    replace_non_finite(part);
    try {
      rows.parse(part, line);
    } catch (const InputError& error) {
      fail("{}: {} {}: {}", text.name(), table.row_word, line == 0 ? rows.line() : line,
           error.what());
    }
  };

  std::string buffer;
  bool has_more = text.append_to(buffer);
  const bool is_list = trim_padding(buffer).starts_with('[');
  table.row_word = is_list ? "row" : "line";
  std::int64_t line = 1;
  for (std::size_t searched = 0; has_more; has_more = text.append_to(buffer)) {
    std::size_t start = 0;
    for (std::size_t end = 0; !is_list && (end = buffer.find('\n', searched)) != buffer.npos;) {
      parse(buffer.substr(start, end - start), line++);
      start = searched = end + 1;
    }
    searched = buffer.erase(0, start).size();
    if (is_list && buffer.size() > kMaxJsonListBytes)
      fail("{}: a JSON list may take 1 GiB; write its rows as JSON Lines", text.name());
    if (!is_list && buffer.size() > kMaxCsvRowBytes) {
      fail("{}: line {}: the row is longer than {} MiB, the limit", text.name(), line,
           kMaxCsvRowBytes >> 20);
    }
  }
  parse(std::move(buffer), is_list ? 0 : line);
  if (rows.has_only_columns()) {
    fail(
        "{}: expected an object for each row, got one object of columns; in pandas, write it with "
        "to_json(path, orient=\"records\", lines=True)",
        text.name());
  }
  return table;
}

}  // namespace surefit
