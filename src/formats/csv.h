#pragma once

// Text into rows of cells.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/utf8_stream.h"

namespace surefit {

constexpr std::size_t kMaxCsvColumns = 100'000;
constexpr std::size_t kMaxCsvRowBytes = 16 << 20;

struct CsvDialect {
  char delimiter = ',';
  bool quotes = true;
};

struct CsvRow {
  /// Without quotation marks and padding. They last until the next row is read.
  std::vector<std::string_view> cells;
  std::int64_t line = 0;       ///< Where it starts, from 1.
  bool follows_blank = false;  ///< Whether a row was passed over just before it.
};

/// Reads RFC 4180, with any line ends and with padding around cells. Rows whose cells are all empty
/// are passed over.
class CsvParser {
 public:
  /// Starts at `first_line`. `text` must outlive the parser.
  CsvParser(Utf8Stream& text, CsvDialect dialect, std::int64_t first_line);
  /// The same over text in memory. Unless it is `whole`, an unfinished last row is left out.
  CsvParser(std::string name, std::string text, bool whole, CsvDialect dialect,
            std::int64_t first_line);

  /// Returns false at the end.
  bool next(CsvRow& row);

 private:
  bool next_or_blank(CsvRow& row);
  // Each returns nothing if the buffer ends too soon to tell.
  std::optional<std::size_t> skip_line() const;
  std::optional<std::size_t> parse_row(CsvRow& row);
  std::optional<std::size_t> parse_quoted(std::size_t quote, CsvRow& row);
  std::optional<std::size_t> after_line_end(std::size_t at) const;
  std::size_t parse_plain(std::size_t start, CsvRow& row) const;
  std::size_t skip_padding(std::size_t at) const;
  bool ends_cell(char byte) const;
  void unescape(std::string_view& cell);
  bool refill();

  Utf8Stream* source_ = nullptr;
  std::string name_;
  CsvDialect dialect_;
  std::string buffer_;
  std::size_t at_ = 0;
  bool whole_ = false;  // Whether the text ends where the buffer does.
  std::int64_t first_line_;
  std::int64_t line_ = 1;
  std::vector<std::size_t> escaped_;  // The row's cells that hold quotation marks or line ends.
  std::int64_t inner_lines_ = 0;      // The line ends in them.
};

}  // namespace surefit
