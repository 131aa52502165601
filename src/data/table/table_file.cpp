#include "data/table/table_file.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "data/text/tokenizer.h"
#include "io/spill.h"
#include "io/table/converted_table.h"

namespace surefit {
namespace {

bool is_total(const std::vector<std::string_view>& cells) {
  const auto first = std::ranges::find_if_not(cells, &std::string_view::empty);
  const std::string_view cell = first == cells.end() ? "" : *first;
  return cell == "Total" || cell == "TOTAL" || cell == "Totals" || cell == "Grand Total" ||
         cell == "Sum";
}

}  // namespace

// A pipe can be read once, so what has come through it is kept.
class TableFile::Recording {
 public:
  explicit Recording(const std::string& path) : source_(open_file(path)) {}

  std::unique_ptr<InputStream> replay() { return std::make_unique<Replay>(*this); }

 private:
  class Replay final : public InputStream {
   public:
    explicit Replay(Recording& recording)
        : InputStream(recording.source_->name(), std::numeric_limits<std::uint64_t>::max()),
          recording_(recording) {}

   private:
    std::size_t read_some(void* to, std::size_t size) override {
      return recording_.read(offset(), to, size);
    }

    Recording& recording_;
  };

  std::size_t read(std::uint64_t offset, void* to, std::size_t size) {
    if (offset < kept_.size()) {
      size = std::min<std::uint64_t>(size, kept_.size() - offset);
      kept_.read(offset, to, size);
      return size;
    }
    if (ended_) return 0;
    const std::size_t count = source_->read_up_to(to, size);
    ended_ = count < size;
    kept_.append(to, count);
    return count;
  }

  std::unique_ptr<InputStream> source_;
  Spill kept_;
  bool ended_ = false;
};

// One pass over the rows below the header.
class TableFile::RowCursor {
 public:
  explicit RowCursor(TableFile& file) : layout_(file.layout_) {
    if (file.converted_) {
      converted_.emplace(*file.converted_);
      return;
    }
    parser_.emplace(text_.emplace(file.open()), layout_.dialect, layout_.start_line);
    if (CsvRow header; layout_.has_header) parser_->next(header);
  }

  bool next(CsvRow& row, bool even_if_empty) {
    if (parser_) return even_if_empty ? parser_->next_or_empty(row) : parser_->next(row);
    while (converted_.value().next(row)) {
      const bool is_below = row.line >= layout_.start_line + (layout_.has_header ? 1 : 0);
      if (is_below && (even_if_empty || !row.is_empty())) return true;
    }
    return false;
  }

  bool guessed_charset() const { return text_ && text_->guessed(); }

 private:
  const CsvLayout& layout_;
  std::optional<Utf8Stream> text_;
  std::optional<CsvParser> parser_;
  std::optional<ConvertedTable::Cursor> converted_;
};

struct TableFile::Names {
  std::unordered_map<std::string, std::size_t> exact;
  std::unordered_map<std::string, std::optional<std::size_t>> by_key;  // Nothing if several.
};

std::string name_key(std::string_view name) {
  std::string key = simplified(name);
  std::erase_if(key, [](char byte) {
    return std::string_view(" _-\n").find(byte) != std::string_view::npos;
  });
  return key;
}

TableFile::TableFile(const ReadRequest& request)
    : path_(request.path),
      charset_(request.options.charset),
      converted_(request.converted),
      labelled_(request.labelled),
      skips_(request.options.on_bad_sample == OnBadSample::Skip ||
             (request.options.on_bad_sample == OnBadSample::Fill && !labelled_)),
      stamp_(stamp_of(path_)),
      index_(std::make_unique<Names>()) {
  if (converted_) {
    layout_ = converted_->layout(path_, request.options.table);
  } else {
    if (stamp_ == 0) pipe_ = std::make_unique<Recording>(path_);
    Utf8Stream text = open();
    const bool one_input = request.encoding && request.encoding->columns.size() == 1;
    layout_ = detect_layout(text, request.options.table,
                            one_input ? request.encoding->columns[0].name : "");
  }
  name_columns();
}

TableFile::~TableFile() = default;

// A stream notices what is written while it is read, and this what was written between two passes.
Utf8Stream TableFile::open() {
  if (pipe_) return {pipe_->replay(), charset_};
  std::unique_ptr<InputStream> bytes = open_file(path_);
  require_unchanged(path_, stamp_, stamp_of(path_));
  return {std::move(bytes), charset_};
}

void TableFile::name_columns() {
  std::unordered_map<std::string, int> repeats;
  for (std::size_t column = 0; column < layout_.names.size(); ++column) {
    const std::string& given = layout_.names[column];
    if (!given.empty() || !layout_.has_header) fewest_cells_ = column + 1;
    const std::string base = given.empty() ? fmt::format("column{}", column + 1) : composed(given);
    std::string name = base;
    while (!index_->exact.emplace(name, column).second) {
      name = fmt::format("{}.{}", base, ++repeats[base]);
    }
    const auto [entry, is_new] = index_->by_key.emplace(name_key(name), column);
    if (!is_new) entry->second.reset();
    names_.push_back(std::move(name));
  }
}

std::optional<std::size_t> TableFile::find(const std::string& name) const {
  if (const auto exact = index_->exact.find(name); exact != index_->exact.end()) {
    return exact->second;
  }
  const auto alike = index_->by_key.find(name_key(name));
  return alike == index_->by_key.end() ? std::nullopt : alike->second;
}

std::string TableFile::listed_names() const {
  constexpr std::size_t kShown = 20;
  std::string text;
  for (std::size_t i = 0; i < std::min(kShown, names_.size()); ++i) {
    text += (i > 0 ? ", " : "") + in_quotes(names_[i]);
  }
  return names_.size() > kShown ? fmt::format("{} and {} more", text, names_.size() - kShown)
                                : text;
}

const char* TableFile::row_word() const { return converted_ ? converted_->row_word : "line"; }

std::string TableFile::place(std::int64_t line, std::size_t column) const {
  return fmt::format("{} {}, column {}", row_word(), line, in_quotes(names_[column]));
}

bool TableFile::is_typed(std::size_t column) const {
  return converted_ && converted_->is_typed(column);
}

std::vector<std::string> TableFile::first_cells(std::size_t column) {
  constexpr int kRows = 20;
  constexpr std::size_t kLongestCell = 4096;
  if (first_cells_.empty()) {
    first_cells_.resize(names_.size());
    RowCursor cursor(*this);
    CsvRow row;
    for (int rows = 0; rows < kRows && cursor.next(row, false); ++rows) {
      for (std::size_t i = 0; i < std::min(row.cells.size(), names_.size()); ++i) {
        if (!row.cells[i].empty())
          first_cells_[i].emplace_back(row.cells[i].substr(0, kLongestCell));
      }
    }
  }
  return first_cells_[column];
}

std::string TableFile::misfit(CsvRow& row) const {
  std::vector<std::string_view>& cells = row.cells;
  const std::size_t count = cells.size();
  while (cells.size() > names_.size() && cells.back().empty()) cells.pop_back();
  if (cells.size() >= fewest_cells_ && cells.size() <= names_.size()) {
    cells.resize(names_.size());
    return "";
  }
  std::string problem = fmt::format("line {}: expected {} cells, got {}, from {} on", row.line,
                                    names_.size(), count, in_quotes(cells[0]));
  if (!skips_) {
    fail(
        "{}: {}. The table starts on line {}, and \"{}\" separates its cells. Correct the row, "
        "putting a cell that holds the delimiter in quotation marks, or pass --on-bad-sample skip; "
        "if the table was misjudged, pass --skip-lines or --delimiter",
        path_, problem, layout_.first_line,
        layout_.dialect.delimiter == '\t' ? "\\t" : printable({&layout_.dialect.delimiter, 1}));
  }
  return problem;
}

void TableFile::for_each_row(const RowVisitor& visit, const GapVisitor& visit_gap) {
  RowCursor cursor(*this);
  ragged_rows_ = repeated_headers_ = {};
  gaps_ = 0;
  std::int64_t number = 0;
  std::int64_t totals = 0;
  const auto add_gap = [&](const std::string& problem) {
    ++gaps_;
    if (visit_gap) visit_gap(number, problem);
  };
  const auto add_empty = [&](std::int64_t line) {
    ++number;
    add_gap(fmt::format("{} {} is empty", row_word(), line));
  };
  std::int64_t blank_lines = 0;  // Since the last row.
  CsvRow row;
  const bool may_repeat_header = layout_.has_header && layout_.first_line > 0 && names_.size() > 1;
  while (cursor.next(row, !labelled_)) {
    if (row.is_blank_line) {
      blank_lines += names_.size() == 1;
      continue;
    }
    for (; blank_lines > 0; --blank_lines) add_empty(row.line - blank_lines);
    if (row.is_empty()) {
      add_empty(row.line);
    } else if (const std::string problem = misfit(row); !problem.empty()) {
      ++number;
      labelled_ ? ragged_rows_.add(problem) : add_gap(problem);
    } else if (may_repeat_header && std::ranges::equal(row.cells, layout_.names)) {
      repeated_headers_.add(fmt::format("line {}", row.line));
    } else if (row.line != left_out_line_) {
      total_line_ = is_total(row.cells) && ++totals == 1 ? row.line : 0;
      visit(row, ++number);
    }
  }
  guessed_charset_ = cursor.guessed_charset();
}

bool TableFile::leave_out_total() {
  if (!labelled_ || total_line_ == 0) return false;
  left_out_line_ = total_line_;
  return true;
}

void TableFile::report(std::vector<Finding>& findings) const {
  const auto note = [&](const char* id, const std::string& what, const char* fix) {
    findings.push_back({id, Severity::Info, path_ + ": " + what, fix});
  };
  if (converted_)
    findings.insert(findings.end(), converted_->findings.begin(), converted_->findings.end());
  if (guessed_charset_) {
    note("charset-assumed", "read as Windows-1252, since it is not UTF-8",
         "If that is wrong, name the character set with --charset.");
  }
  if (!layout_.titles.empty()) {
    Tally titles;
    for (const std::string& title : layout_.titles) titles.add(in_quotes(title));
    note("table-title",
         fmt::format("the table starts on line {}; above it, passed over {}", layout_.first_line,
                     titles.examples()),
         "If it starts elsewhere, pass --skip-lines.");
  }
  if (!layout_.has_header) {
    note("no-header",
         fmt::format("line {} is read as data, and the columns are called column1 to column{}",
                     layout_.first_line, names_.size()),
         "If it names the columns, pass --header.");
  }
  if (const std::int64_t line = labelled_ ? left_out_line_ : total_line_; line != 0) {
    findings.push_back({"total-row", Severity::Warning,
                        fmt::format("{}: line {} looks like a sum of the rows, and is {}", path_,
                                    line, labelled_ ? "left out" : "read as a sample"),
                        "If it is one, delete it. If not, change its first cell."});
  }
  if (repeated_headers_.count() > 0) {
    note("header-repeated", "passed over copies of the header: " + repeated_headers_.examples(),
         "");
  }
}

}  // namespace surefit
