// The parts and their elements are those of ECMA-376, SpreadsheetML.

#include "io/table/workbook.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <map>
#include <utility>

#include "io/cell.h"
#include "io/table/xml.h"

namespace surefit {
namespace {

constexpr std::int64_t kMaxSheetRows = 1 << 20;
constexpr std::int64_t kMaxSheetColumns = 1 << 14;
constexpr std::size_t kMaxWorkbookItems = 1 << 17;  // Of sheets, parts or formats.
constexpr std::uint64_t kMaxSheetBytes = std::uint64_t{2} << 30;

// -1 unless `text` is a whole number.
std::int64_t whole_number(std::string_view text) {
  std::int64_t value = -1;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, value).ptr == end ? value : -1;
}

/// What a cell's format says of its number.
struct NumberFormat {
  bool is_date = false;
  std::size_t digits = 0;  // Of a format such as 00000, which pads a code.
};

NumberFormat built_in_format(std::int64_t id) {
  return {.is_date = (id >= 14 && id <= 22) || (id >= 27 && id <= 36) || id == 45 || id == 47 ||
                     (id >= 50 && id <= 58)};
}

NumberFormat custom_format(std::string_view code) {
  if (code.find_first_not_of('0') == code.npos)
    return {.digits = std::min<std::size_t>(code.size(), 20)};
  if (code.starts_with("[h") || code.starts_with("[m")) return {};  // A duration, in days.
  for (std::size_t at = 0; at < code.size(); ++at) {
    if (code[at] == '"' || code[at] == '[') {
      at = std::min(code.find(code[at] == '"' ? '"' : ']', at + 1), code.size());
    } else if (std::string_view("\\_*").find(code[at]) != code.npos) {
      ++at;
    } else if (std::string_view("ymdhsYMDHS").find(code[at]) != code.npos) {
      return {.is_date = true};
    }
  }
  return {};
}

// A serial number counts days. Excel's count takes 1900 for a leap year.
std::string iso_date(double serial, bool from_1904) {
  namespace chrono = std::chrono;
  const std::int64_t milliseconds = std::llround(serial * 86'400'000);
  const std::int64_t days = milliseconds / 86'400'000;
  const std::int64_t rest = milliseconds % 86'400'000;
  std::string time =
      fmt::format("{:02}:{:02}:{:02}", rest / 3'600'000, rest / 60'000 % 60, rest / 1000 % 60);
  if (rest % 1000 != 0) time += fmt::format(".{:03}", rest % 1000);
  if (days == 0) return time;
  const std::int64_t days_to_1970 = from_1904 ? 24'107 : days < 60 ? 25'568 : 25'569;
  const chrono::year_month_day day{chrono::sys_days(chrono::days(days - days_to_1970))};
  return fmt::format("{}-{:02}-{:02}{}", static_cast<int>(day.year()),
                     static_cast<unsigned>(day.month()), static_cast<unsigned>(day.day()),
                     rest == 0 ? "" : " " + time);
}

/// Joins the runs of a text, without the phonetic hints of Japanese.
class RichText {
 public:
  void start(std::string_view name) { is_hint_ = is_hint_ || name == "rPh"; }
  void end(std::string_view name, std::string_view text) {
    if (name == "rPh") is_hint_ = false;
    if (name != "t" || is_hint_) return;
    constexpr std::string_view kReturn =
        "_x000D_";  // Before each line feed of a text from Windows.
    for (std::size_t at = 0; (at = text.find(kReturn)) != text.npos;) {
      text_ += text.substr(0, at);
      text.remove_prefix(at + kReturn.size());
    }
    text_ += text;
    if (text_.size() > kMaxCsvRowBytes)
      fail("a text is longer than {} MiB, the limit", kMaxCsvRowBytes >> 20);
  }
  std::string take() { return std::exchange(text_, {}); }

 private:
  std::string text_;
  bool is_hint_ = false;
};

class Workbook {
 public:
  Workbook(const std::string& path, const MemberOpener& open) : path_(path), open_(open) {
    read_parts();
    read_sheet_names();
  }

  ConvertedTable read(const std::string& wanted) && {
    const Sheet& sheet = choose(wanted);
    read_strings();
    read_formats();
    read_xml(
        *open_(sheet.member), [&](const XmlElement& element) { start_in_sheet(element); },
        [&](std::string_view name, std::string_view text) { end_in_sheet(name, text); });
    if (table_.width() == 0) {
      fail("{}: the sheet {} is empty; name another with --sheet: {}", path_, in_quotes(sheet.name),
           sheet_names());
    }
    if (wanted.empty() && sheets_.size() > 1) {
      table_.findings.push_back(
          {"sheet-assumed", Severity::Info,
           fmt::format("{}: read the sheet {}, of {}", path_, in_quotes(sheet.name), sheet_names()),
           "Name another with --sheet."});
    }
    return std::move(table_);
  }

 private:
  struct Part {
    std::string type;
    std::string member;
  };
  struct Sheet {
    std::string name;
    std::string member;
    bool is_hidden;
  };

  void check_count(std::size_t count) const {
    if (count > kMaxWorkbookItems)
      fail("{}: has more than {} sheets, parts or formats, the limit", path_, kMaxWorkbookItems);
  }
  void check_bytes(std::uint64_t bytes) const {
    if (bytes > kMaxSheetBytes)
      fail("{}: the cells take more than {} GiB, the limit", path_, kMaxSheetBytes >> 30);
  }

  void read_parts() {
    read_xml(*open_("xl/_rels/workbook.xml.rels"), [&](const XmlElement& element) {
      if (element.name != "Relationship") return;
      const std::string_view type = element["Type"];
      const std::string target(element["Target"].substr(0, 1000));
      parts_[std::string(element["Id"].substr(0, 1000))] = {
          std::string(type.substr(type.rfind('/') + 1, 100)),
          target.starts_with('/') ? target.substr(1) : "xl/" + target};
      check_count(parts_.size());
    });
  }

  std::unique_ptr<InputStream> open_part(std::string_view type) const {
    for (const auto& [id, part] : parts_) {
      if (part.type == type) return open_(part.member);
    }
    return nullptr;
  }

  void read_sheet_names() {
    read_xml(*open_(kWorkbookMember), [&](const XmlElement& element) {
      if (element.name == "workbookPr")
        from_1904_ = from_1904_ || element["date1904"] == "1" || element["date1904"] == "true";
      if (element.name != "sheet") return;
      const auto part = parts_.find(std::string(element["id"]));
      if (part == parts_.end() || part->second.type != "worksheet") return;
      sheets_.push_back({std::string(element["name"].substr(0, 1000)), part->second.member,
                         element["state"].ends_with("idden")});
      check_count(sheets_.size());
    });
  }

  std::string sheet_names() const {
    constexpr std::size_t kShown = 20;
    std::string names;
    for (std::size_t i = 0; i < std::min(sheets_.size(), kShown); ++i)
      names += (i > 0 ? ", " : "") + in_quotes(sheets_[i].name);
    return sheets_.size() > kShown ? names + " and more" : names;
  }

  const Sheet& choose(const std::string& wanted) const {
    const auto found = std::ranges::find_if(sheets_, [&](const Sheet& sheet) {
      return wanted.empty() ? !sheet.is_hidden : sheet.name == wanted;
    });
    if (found != sheets_.end()) return *found;
    if (wanted.empty()) fail("{}: has no sheet of cells that is not hidden", path_);
    fail("{}: there is no sheet {}; the sheets are {}", path_, in_quotes(wanted), sheet_names());
  }

  void read_strings() {
    const std::unique_ptr<InputStream> part = open_part("sharedStrings");
    if (!part) return;
    std::uint64_t bytes = 0;
    read_xml(
        *part, [&](const XmlElement& element) { rich_.start(element.name); },
        [&](std::string_view name, std::string_view text) {
          rich_.end(name, text);
          if (name == "si")
            check_bytes(bytes += strings_.emplace_back(rich_.take()).size() + sizeof(std::string));
        });
  }

  void read_formats() {
    const std::unique_ptr<InputStream> part = open_part("styles");
    if (!part) return;
    std::map<std::int64_t, NumberFormat> custom;
    bool is_of_cells = false;
    read_xml(
        *part,
        [&](const XmlElement& element) {
          const std::int64_t id = whole_number(element["numFmtId"]);
          if (element.name == "numFmt") custom[id] = custom_format(element["formatCode"]);
          if (element.name == "cellXfs") is_of_cells = true;
          if (element.name == "xf" && is_of_cells)
            formats_.push_back(custom.contains(id) ? custom[id] : built_in_format(id));
          check_count(custom.size() + formats_.size());
        },
        [&](std::string_view name, std::string_view) {
          is_of_cells = is_of_cells && name != "cellXfs";
        });
  }

  [[noreturn]] void refuse_cell(std::string_view problem) const {
    fail("{}: row {}, column {}: {}", path_, row_, column_, problem);
  }

  // A row or a cell without its number follows the last.
  void start_in_sheet(const XmlElement& element) {
    rich_.start(element.name);
    if (element.name == "row") {
      const std::int64_t last = row_;
      row_ = element["r"].empty() ? last + 1 : whole_number(element["r"]);
      column_ = 0;
      if (row_ <= last || row_ > kMaxSheetRows) refuse_cell("the row is out of place");
    } else if (element.name == "c") {
      std::int64_t given = 0;
      for (const char letter : element["r"].substr(0, 4)) {
        if (letter >= 'A' && letter <= 'Z') given = given * 26 + (letter - 'A' + 1);
      }
      column_ = given > 0 ? given : column_ + 1;
      if (column_ > kMaxSheetColumns) refuse_cell("the cell is out of place");
      type_ = element["t"];
      style_ = whole_number(element["s"]);
      value_.clear();
      has_formula_ = false;
    }
  }

  void end_in_sheet(std::string_view name, std::string_view text) {
    rich_.end(name, text);
    if (name == "v") value_ = text;
    if (name == "is") value_ = rich_.take();
    if (name == "f") has_formula_ = true;
    if (name == "c" && column_ > 0) add_cell();
    if (name == "row" && table_.bytes() > bytes_before_row_) {
      table_.end_row(row_);
      check_bytes(bytes_before_row_ = table_.bytes());
    }
  }

  void add_cell() {
    const std::size_t column = column_ - 1;
    if (value_.empty()) {
      if (has_formula_ && type_ != "str")
        refuse_cell(
            "the formula's result was not saved; open the file in a spreadsheet program, and save "
            "it");
    } else if (type_ == "s") {
      const std::int64_t index = whole_number(value_);
      if (index < 0 || index >= std::ssize(strings_)) refuse_cell("its text is not in the file");
      table_.add_cell(column, strings_[index]);
    } else if (type_ == "b") {
      table_.add_cell(column, value_ == "0" ? "FALSE" : "TRUE");
    } else if (type_.empty() || type_ == "n") {
      add_number(column);
    } else {
      table_.add_cell(column, value_);
    }
  }

  void add_number(std::size_t column) {
    constexpr double kLastSerial = 2'958'466;  // The year 10000.
    const std::optional<double> number = parse_number(value_, '.');
    if (!number) return table_.add_cell(column, value_);
    const NumberFormat format =
        style_ >= 0 && style_ < std::ssize(formats_) ? formats_[style_] : NumberFormat();
    if (format.is_date && *number >= 0 && *number < kLastSerial)
      return table_.add_cell(column, iso_date(*number, from_1904_));
    // Excel writes 1.1 as 1.1000000000000001.
    std::string text = fmt::format("{}", *number);
    if (is_small_integer(text) && text.size() < format.digits)
      text.insert(0, format.digits - text.size(), '0');
    table_.add_cell(column, text, true);
  }

  const std::string& path_;
  const MemberOpener& open_;
  std::map<std::string, Part> parts_;  // By their ids.
  std::vector<Sheet> sheets_;
  bool from_1904_ = false;
  std::vector<std::string> strings_;
  std::vector<NumberFormat> formats_;  // By the number of a cell's style.
  RichText rich_;
  ConvertedTable table_;
  std::uint64_t bytes_before_row_ = 0;

  // Of the cell that is being read. Rows and columns count from 1.
  std::int64_t row_ = 0;
  std::int64_t column_ = 0;
  std::string type_;
  std::int64_t style_ = -1;
  std::string value_;
  bool has_formula_ = false;
};

}  // namespace

ConvertedTable read_workbook(const std::string& path, const MemberOpener& open,
                             const std::string& sheet) {
  return Workbook(path, open).read(sheet);
}

}  // namespace surefit
