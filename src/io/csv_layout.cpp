#include "io/csv_layout.h"

#include <algorithm>
#include <map>

#include "io/cell.h"

namespace surefit {
namespace {

constexpr std::size_t kSampleRows = 100;
constexpr std::size_t kSampleCells = 1'000'000;
constexpr std::size_t kMostTitles = 30;

struct Row {
  std::vector<std::string> cells;
  std::int64_t line = 0;

  std::string_view cell(std::size_t column) const {
    return column < cells.size() ? std::string_view(cells[column]) : std::string_view();
  }
  std::size_t filled() const { return cells.size() - std::ranges::count(cells, ""); }
  bool has_number() const { return std::ranges::any_of(cells, is_number); }
};
using Rows = std::vector<Row>;

struct Head {
  std::string name;
  std::string text;
  bool whole = false;
};

// The first rows as one dialect splits them.
struct Sample {
  CsvDialect dialect;
  std::int64_t first_line;
  Rows rows;
  std::size_t width = 0;     // The commonest.
  std::size_t agreeing = 0;  // The rows that have it.
  std::string error;         // What ended the rows early.

  double agreement() const {
    return static_cast<double>(agreeing) / static_cast<double>(rows.size() + !error.empty());
  }
};

Sample take_sample(const Head& head, CsvDialect dialect, std::int64_t first_line) {
  Sample sample{.dialect = dialect, .first_line = first_line};
  CsvParser parser(head.name, head.text, head.whole, dialect, first_line);
  std::map<std::size_t, std::size_t> widths;
  try {
    CsvRow row;
    for (std::size_t cells = 0;
         sample.rows.size() < kSampleRows && cells < kSampleCells && parser.next(row);
         cells += row.cells.size()) {
      sample.rows.push_back({{row.cells.begin(), row.cells.end()}, row.line});
      ++widths[row.cells.size()];
    }
  } catch (const InputError& error) {
    sample.error = error.what();
  }
  for (const auto& [width, count] : widths) {
    if (count < sample.agreeing) continue;
    sample.width = width;
    sample.agreeing = count;
  }
  return sample;
}

// The delimiter that a first line such as "sep=;" tells to Excel, or 0.
char announced_delimiter(std::string_view text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  if (line.size() == 7 && line.front() == '"' && line.back() == '"') line = line.substr(1, 5);
  const bool announces = line.size() == 5 && (line.starts_with("sep=") || line.starts_with("SEP="));
  return announces && line[4] != '"' ? line[4] : '\0';
}

// The delimiter is the one that gives most rows the same number of cells. Commas come after tabs
// and semicolons, since numbers may hold them.
Sample best_sample(const Head& head, const TableOptions& options, std::string_view sole_name) {
  const char announced = announced_delimiter(head.text);
  const std::int64_t first_line = std::max<std::int64_t>(options.skip_lines, announced != 0) + 1;
  const auto sample_with = [&](char delimiter) {
    return take_sample(head, {delimiter, options.quotes}, first_line);
  };
  if (options.delimiter != 0) return sample_with(options.delimiter);
  if (announced != 0) return sample_with(announced);

  // A column of sentences or of decimal commas splits, and its name would pass for a title.
  if (!sole_name.empty()) {
    Sample unsplit = sample_with('\t');
    if (unsplit.width == 1 && unsplit.rows[0].cells[0] == sole_name) return unsplit;
  }

  std::optional<Sample> best;
  for (const char delimiter : {'\t', ';', ',', '|'}) {
    Sample sample = sample_with(delimiter);
    if (sample.width > 1 && (!best || sample.agreement() > best->agreement())) {
      best = std::move(sample);
    }
  }
  if (best) return std::move(*best);
  return sample_with(',');
}

// Whether most of what a column holds below `row` is numbers.
bool numbers_below(const Rows& rows, std::size_t row, std::size_t column) {
  std::int64_t lead = 0;
  for (std::size_t below = row + 1; below < rows.size(); ++below) {
    const std::string_view cell = rows[below].cell(column);
    if (!is_missing_number(cell)) lead += is_number(cell) ? 1 : -1;
  }
  return lead > 0;
}

// Names such as pandas' 0, 1, 2, or years.
bool counts_up(const Row& row) {
  std::vector<std::int64_t> numbers;
  for (const std::string& cell : row.cells) {
    if (!is_number(cell)) continue;
    if (!is_small_integer(cell)) return false;
    numbers.push_back(std::stoll(cell));
    if (numbers.back() != numbers.front() + std::ssize(numbers) - 1) return false;
  }
  return numbers.size() >= 3 && (numbers[0] == 0 || numbers[0] >= 1000);
}

bool looks_like_header(const Rows& rows, std::size_t row) {
  const Row& top = rows[row];
  if (counts_up(top)) return true;
  bool recurs = false;
  for (std::size_t column = 0; column < top.cells.size(); ++column) {
    const std::string& cell = top.cells[column];
    if (is_missing_number(cell) || is_number(cell)) continue;
    if (numbers_below(rows, row, column)) return true;
    recurs = recurs || std::any_of(rows.begin() + static_cast<std::ptrdiff_t>(row) + 1, rows.end(),
                                   [&](const Row& below) {
                                     return below.cell(column) == cell && below.cells != top.cells;
                                   });
  }
  return !recurs && !top.has_number();
}

// The columns in which any full row has a value.
std::size_t used_columns(const Sample& sample) {
  std::vector<bool> used(sample.width);
  for (const Row& row : sample.rows) {
    if (row.cells.size() != sample.width) continue;
    for (std::size_t i = 0; i < sample.width; ++i) used[i] = used[i] || !row.cells[i].empty();
  }
  return std::ranges::count(used, true);
}

// Titles, notes and names of groups fill few cells. Since a row of data may too, rows count as
// titles only if a header follows them, or if they are one cell of words.
std::size_t count_titles(const Sample& sample, bool may_have_header) {
  const Rows& rows = sample.rows;
  const std::size_t used = used_columns(sample);
  const auto is_sparse = [&](const Row& row) {
    const std::size_t filled = row.filled();
    if (row.cells[0].ends_with(':') && filled <= 2) return true;
    if (row.cells.size() != sample.width) return filled < used;
    const bool names_all_but_an_index = row.cells[0].empty() && filled + 1 == used;
    return filled * 2 <= used && !names_all_but_an_index;
  };
  const std::size_t most = std::min(kMostTitles, rows.size() - 1);
  std::size_t count = 0;
  while (count < most && is_sparse(rows[count])) ++count;
  if (count > 0 && may_have_header && looks_like_header(rows, count)) return count;

  count = 0;
  while (count < most && rows[count].cells.size() == 1 && sample.width > 1 &&
         !rows[count].has_number()) {
    ++count;
  }
  return count;
}

void check(const TableOptions& options) {
  const auto delimiter = static_cast<unsigned char>(options.delimiter);
  if (delimiter == '"' || delimiter == '\n' || delimiter == '\r' || delimiter >= 0x80) {
    fail("the delimiter cannot be \"{}\"", printable({&options.delimiter, 1}));
  }
  if (options.decimal != 0 && options.decimal != '.' && options.decimal != ',') {
    fail("expected \".\" or \",\" as the decimal mark, got \"{}\"",
         printable({&options.decimal, 1}));
  }
  if (options.skip_lines < 0 || options.skip_lines > 1'000'000) {
    fail("expected 0 to 1000000 lines to skip, got {}", options.skip_lines);
  }
}

Sample sample_start(Utf8Stream& text, const TableOptions& options, std::string_view sole_name) {
  Head head{.name = text.name()};
  for (std::size_t wanted = 64 << 10; true; wanted *= 4) {
    while (!head.whole && head.text.size() <= wanted) head.whole = !text.append_to(head.text);
    Sample sample = best_sample(head, options, sole_name);
    const bool enough = sample.rows.size() > 2 * kMostTitles || !sample.error.empty();
    if (enough || head.whole || wanted >= kMaxCsvRowBytes) return sample;
  }
}

}  // namespace

CsvLayout detect_layout(Utf8Stream& text, const TableOptions& options, std::string_view sole_name) {
  check(options);
  const Sample sample = sample_start(text, options, sole_name);
  if (sample.rows.empty()) {
    if (!sample.error.empty()) throw InputError(sample.error);
    fail("{}: expected a table, but the file has no rows", text.name());
  }

  // Whoever says where the table starts is believed.
  const std::size_t titles =
      options.skip_lines > 0 ? 0 : count_titles(sample, options.header.value_or(true));
  const Row& top = sample.rows[titles];
  CsvLayout layout{
      .dialect = sample.dialect,
      .has_header = options.header ? *options.header : looks_like_header(sample.rows, titles),
      .first_line = top.line};
  layout.start_line = layout.has_header || titles > 0 ? top.line : sample.first_line;
  for (std::size_t row = 0; row < titles; ++row) {
    layout.titles.push_back(*std::ranges::find_if_not(sample.rows[row].cells, &std::string::empty));
  }
  if (!layout.has_header) {
    layout.names.resize(sample.width);
    return layout;
  }
  layout.names = top.cells;
  while (layout.names.size() > sample.width && layout.names.back().empty()) layout.names.pop_back();
  return layout;
}

}  // namespace surefit
