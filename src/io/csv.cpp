#include "io/csv.h"

#include <algorithm>
#include <cstring>

namespace surefit {

std::string_view trim_padding(std::string_view cell) {
  for (std::size_t before = 0; cell.size() != before;) {
    before = cell.size();
    while (!cell.empty() && static_cast<unsigned char>(cell.front()) <= ' ') cell.remove_prefix(1);
    while (!cell.empty() && static_cast<unsigned char>(cell.back()) <= ' ') cell.remove_suffix(1);
    for (const std::string_view padding : {"\xc2\xa0", "\xef\xbb\xbf", "\xe3\x80\x80"}) {
      if (cell.starts_with(padding)) cell.remove_prefix(padding.size());
      if (cell.ends_with(padding)) cell.remove_suffix(padding.size());
    }
  }
  return cell;
}

namespace {

inline std::string_view trim(std::string_view cell) {
  const auto visible = [](unsigned char byte) { return byte > ' ' && byte < 0x80; };
  return !cell.empty() && visible(cell.front()) && visible(cell.back()) ? cell : trim_padding(cell);
}

std::int64_t line_ends(std::string_view text) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    count += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
  }
  return count;
}

}  // namespace

CsvParser::CsvParser(Utf8Stream& text, CsvDialect dialect, std::int64_t first_line)
    : source_(&text), name_(text.name()), dialect_(dialect), first_line_(first_line) {}

CsvParser::CsvParser(std::string name, std::string text, bool whole, CsvDialect dialect,
                     std::int64_t first_line)
    : name_(std::move(name)),
      dialect_(dialect),
      buffer_(std::move(text)),
      whole_(whole),
      first_line_(first_line) {}

bool CsvRow::is_empty() const { return std::ranges::all_of(cells, &std::string_view::empty); }

bool CsvParser::next(CsvRow& row) {
  while (next_or_empty(row)) {
    if (!row.is_empty()) return true;
  }
  return false;
}

bool CsvParser::next_or_empty(CsvRow& row) {
  while (!whole_ || at_ < buffer_.size()) {
    const bool wanted = line_ >= first_line_;
    const std::optional<std::size_t> end = wanted ? parse_row(row) : skip_line();
    if (end.value_or(buffer_.size()) - at_ > kMaxCsvRowBytes) {
      fail("{}: line {}: the row is longer than {} MiB, the limit; is a quotation mark not closed?",
           name_, line_, kMaxCsvRowBytes >> 20);
    }
    if (!end) {
      if (!refill()) return false;
      continue;
    }
    row.is_blank_line =
        wanted && row.cells.size() == 1 && row.is_empty() && buffer_[skip_padding(at_)] != '"';
    at_ = *end;
    row.line = line_;
    line_ += 1 + inner_lines_;
    if (!wanted) continue;
    // Only now, since an unfinished row is parsed again.
    for (const std::size_t cell : escaped_) unescape(row.cells[cell]);
    return true;
  }
  return false;
}

// Doubling what is left keeps the time for a long row linear.
bool CsvParser::refill() {
  if (source_ == nullptr) return false;
  buffer_.erase(0, std::exchange(at_, 0));
  const std::size_t wanted = std::min(buffer_.size() * 2, kMaxCsvRowBytes);
  while (!whole_ && buffer_.size() <= wanted) whole_ = !source_->append_to(buffer_);
  return true;
}

bool CsvParser::ends_cell(char byte) const {
  return byte == dialect_.delimiter || byte == '\n' || byte == '\r';
}

std::size_t CsvParser::skip_padding(std::size_t at) const {
  // A string ends with a zero, which stops this.
  while ((buffer_[at] == ' ' || buffer_[at] == '\t') && buffer_[at] != dialect_.delimiter) ++at;
  return at;
}

std::optional<std::size_t> CsvParser::after_line_end(std::size_t at) const {
  if (at + 1 >= buffer_.size() && !whole_) return std::nullopt;
  if (at == buffer_.size()) return at;
  return at + (buffer_[at] == '\r' && buffer_[at + 1] == '\n' ? 2 : 1);
}

std::optional<std::size_t> CsvParser::skip_line() const {
  return after_line_end(std::min(buffer_.find_first_of("\r\n", at_), buffer_.size()));
}

std::optional<std::size_t> CsvParser::parse_row(CsvRow& row) {
  row.cells.clear();
  escaped_.clear();
  inner_lines_ = 0;
  for (std::size_t at = at_; row.cells.size() < kMaxCsvColumns; ++at) {
    at = skip_padding(at);
    if (buffer_[at] == '"' && dialect_.quotes) {
      const std::optional<std::size_t> end = parse_quoted(at, row);
      if (!end) return std::nullopt;
      at = *end;
    } else {
      at = parse_plain(at, row);
    }
    if (buffer_[at] != dialect_.delimiter) return after_line_end(at);
  }
  fail("{}: line {}: the row has more than {} cells, the limit", name_, line_, kMaxCsvColumns);
}

inline std::size_t CsvParser::parse_plain(std::size_t start, CsvRow& row) const {
  const char* const first = buffer_.data() + start;
  const char* const limit = buffer_.data() + buffer_.size();
  const char* end = first;
  while (end < limit && !ends_cell(*end)) ++end;
  row.cells.push_back(trim({first, end}));
  return end - buffer_.data();
}

std::optional<std::size_t> CsvParser::parse_quoted(std::size_t quote, CsvRow& row) {
  const std::string_view text = buffer_;
  bool doubled = false;
  std::size_t close = text.find('"', quote + 1);
  for (; close != text.npos && buffer_[close + 1] == '"'; close = text.find('"', close + 2)) {
    doubled = true;
  }
  const std::size_t end = close == text.npos ? text.size() : skip_padding(close + 1);
  if (end == text.size() && !whole_) return std::nullopt;

  const std::string_view cell = text.substr(quote + 1, close - quote - 1);
  const bool closed = close != text.npos && (end == text.size() || ends_cell(text[end]));
  const bool has_lines = cell.find('\n') != cell.npos || cell.find('\r') != cell.npos;
  // Most programs write TSV without quoting, so two stray marks would join the rows between them.
  const bool joins_rows = dialect_.delimiter == '\t' && has_lines && cell.find('\t') != cell.npos;
  if (!closed || joins_rows) {
    fail(
        "{}: line {}, column {}: the quotation mark that opens {} {}; put the cell in quotation "
        "marks and double those within it, or pass --no-quotes if the file does not quote cells",
        name_, line_ + inner_lines_, row.cells.size() + 1, in_quotes(cell),
        closed ? "would join several rows" : "is not closed at the cell's end");
  }
  if (has_lines) inner_lines_ += line_ends(cell);
  if (has_lines || doubled) escaped_.push_back(row.cells.size());
  row.cells.push_back(trim(cell));
  return end;
}

void CsvParser::unescape(std::string_view& cell) {
  char* const start = buffer_.data() + (cell.data() - buffer_.data());
  char* out = start;
  if (cell.find('\r') == cell.npos) {
    for (std::size_t at = 0; at < cell.size();) {
      const std::size_t end = std::min(cell.find('"', at), cell.size() - 1) + 1;
      std::memmove(out, start + at, end - at);
      out += end - at;
      at = end + 1;
    }
  } else {
    for (std::size_t at = 0; at < cell.size(); ++at) {
      const char byte = cell[at];
      *out++ = byte == '\r' ? '\n' : byte;
      at += byte == '"' || (byte == '\r' && start[at + 1] == '\n');
    }
  }
  cell = {start, out};
}

}  // namespace surefit
