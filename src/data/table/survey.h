#pragma once

// The first pass over a table: what each column holds.

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/table/table_file.h"

namespace surefit {

struct ExampleCell {
  std::int64_t line = 0;  ///< 0 if there is none.
  std::string value;
};

/// The numbers that have a mark, '.' or ','.
struct DecimalEvidence {
  std::int64_t proofs = 0;  ///< Numbers that can only be read with it as the decimal mark.
  bool fraction = false;    ///< Whether any number, so read, is not whole.
};

/// A column's dates, as they are read in one `DateOrder`.
struct DateEvidence {
  std::int64_t proofs = 0;  ///< Dates that can only be read in this order.
  /// How often a date is later, and how often earlier, than the one above it.
  std::int64_t rises = 0;
  std::int64_t falls = 0;
  std::optional<double> last{};
};

/// Of the first few thousand cells of some kind.
struct Variety {
  std::int64_t cells = 0;
  std::int64_t distinct = 0;
};

struct ColumnSurvey {
  // Each cell counts as one of these four.
  std::int64_t missing = 0;
  std::int64_t placeholders = 0;  ///< Such as "None": missing among numbers, else a category.
  std::int64_t numbers = 0;
  std::int64_t others = 0;

  std::int64_t empty = 0;  ///< Among the missing.

  // Among the numbers.
  std::int64_t padded = 0;         ///< Digits with a leading zero, such as 007.
  std::int64_t compact_dates = 0;  ///< Such as 20240131.
  double least = std::numeric_limits<double>::infinity();
  double greatest = -std::numeric_limits<double>::infinity();
  bool counts_up = true;  ///< Whether each cell is an integer, one more than the last.
  std::int64_t last_integer = -1;

  // Among the others.
  std::int64_t dates = 0;
  std::int64_t quantities = 0;  ///< Such as "412 kg" and "<5".
  std::int64_t bounds = 0;      ///< The quantities such as "<5".
  /// How many quantities have each of the first few units, of which one may be "".
  std::map<std::string, std::int64_t, std::less<>> units;
  std::int64_t truths = 0;        ///< Such as "yes" and "FALSE".
  std::int64_t two_capitals = 0;  ///< Such as "DE", among which "NA" is Namibia.

  DecimalEvidence point;
  DecimalEvidence comma;
  bool has_commas = false;
  ExampleCell ambiguous;  ///< A number that differs with the mark, such as 1.234.
  bool ambiguous_comma = false;

  DateEvidence day_first;
  DateEvidence month_first;
  ExampleCell ambiguous_date;  ///< One that differs with the order, such as 01/02/2024.

  Variety values;               ///< Of the numbers and the others.
  Variety words;                ///< Of the others that are not quantities.
  std::int64_t word_count = 0;  ///< In the cells of `words`.

  std::int64_t filled() const { return numbers + others; }
  bool mostly_numbers() const { return numbers > 0 && numbers >= others; }
};

struct Survey {
  std::int64_t rows = 0;
  std::vector<ColumnSurvey> columns;
};

/// Throws if the table has no rows.
Survey survey_table(TableFile& file);

}  // namespace surefit
