#include "io/table/converted_table.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace surefit {
namespace {

using RowHead = std::array<std::uint64_t, 2>;
using CellHead = std::array<std::uint32_t, 2>;

constexpr std::int64_t kRowsForLayout = 100;

class StringStream final : public InputStream {
 public:
  StringStream(const std::string& name, std::string text)
      : InputStream(name, text.size()), text_(std::move(text)) {}

 private:
  std::size_t read_some(void* to, std::size_t size) override {
    return text_.copy(static_cast<char*>(to), size, offset());
  }

  std::string text_;
};

// On one line, so that the lines of the text are the rows of the table.
void append_as_csv(const CsvRow& row, std::string& text) {
  constexpr std::size_t kLongestName = 1000;
  for (const std::string_view cell : row.cells) {
    text += '"';
    for (std::size_t at = 0; at < cell.size(); ++at) {
      if (at >= kLongestName && (cell[at] & 0xc0) != 0x80) break;
      text.append(cell[at] == '"' ? 2 : 1, cell[at] == '\n' || cell[at] == '\r' ? ' ' : cell[at]);
    }
    text += "\",";
  }
  text.back() = '\n';
}

}  // namespace

void ConvertedTable::add_cell(std::size_t column, std::string_view text, bool is_number) {
  text = trim_padding(text);
  if (text.empty()) return;
  if (record_.size() + text.size() > kMaxCsvRowBytes)
    fail("the row is longer than {} MiB, the limit", kMaxCsvRowBytes >> 20);
  if (column >= typed_.size()) typed_.resize(column + 1);
  if (is_number) typed_[column] = true;
  const CellHead head{static_cast<std::uint32_t>(column), static_cast<std::uint32_t>(text.size())};
  record_.append(reinterpret_cast<const char*>(head.data()), sizeof head).append(text);
}

void ConvertedTable::end_row(std::int64_t line) {
  const RowHead head{static_cast<std::uint64_t>(line), record_.size()};
  records_.append(head.data(), sizeof head);
  records_.append(record_.data(), record_.size());
  record_.clear();
}

std::size_t ConvertedTable::width() const { return std::max(names.size(), typed_.size()); }

bool ConvertedTable::Cursor::next(CsvRow& row) {
  if (offset_ == table_.records_.size()) return false;
  RowHead head{};
  table_.records_.read(offset_, head.data(), sizeof head);
  record_.resize(head[1]);
  table_.records_.read(offset_ + sizeof head, record_.data(), record_.size());
  offset_ += sizeof head + record_.size();
  row.line = static_cast<std::int64_t>(head[0]);
  row.cells.assign(table_.width(), {});
  for (std::string_view rest = record_; !rest.empty();) {
    CellHead cell{};
    std::memcpy(cell.data(), rest.data(), sizeof cell);
    row.cells[cell[0]] = rest.substr(sizeof cell, cell[1]);
    rest.remove_prefix(sizeof cell + cell[1]);
  }
  return true;
}

CsvLayout ConvertedTable::layout(const std::string& path, const TableOptions& options) const {
  if (!names.empty()) return {.names = names, .has_header = true, .first_line = 0, .start_line = 0};
  std::string text;
  Cursor cursor(*this);
  CsvRow row;
  for (std::int64_t lines = 0, rows = 0;
       width() > 0 && rows < kRowsForLayout && cursor.next(row);) {
    if (row.line <= options.skip_lines) continue;
    text.append(row.line - 1 - lines, '\n');
    append_as_csv(row, text);
    lines = row.line;
    ++rows;
  }
  Utf8Stream stream(std::make_unique<StringStream>(path, std::move(text)), "UTF-8");
  return detect_layout(stream, {.delimiter = ',',
                                .decimal = options.decimal,
                                .header = options.header,
                                .skip_lines = options.skip_lines});
}

}  // namespace surefit
