#pragma once

// Text into rows of cells.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/utf8_stream.h"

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
  bool is_blank_line = false;  ///< It has no delimiter or quotation mark either.

  /// Whether no cell holds anything.
  bool is_empty() const;
};

/// Without spaces, control characters, no-break spaces and byte-order marks at its ends.
std::string_view trim_padding(std::string_view cell);

/// Reads RFC 4180, with any line ends and with padding around cells.
class CsvParser {
 public:
  /// Starts at `first_line`. `text` must outlive the parser.
  CsvParser(Utf8Stream& text, CsvDialect dialect, std::int64_t first_line);
  /// The same over text in memory. Unless it is `whole`, an unfinished last row is left out.
  CsvParser(std::string name, std::string text, bool whole, CsvDialect dialect,
            std::int64_t first_line);

  /// Passes over rows whose cells are all empty. Returns false at the end.
  bool next(CsvRow& row);
  bool next_or_empty(CsvRow& row);

 private:
  // These return nothing if the buffer ends before they can tell.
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
