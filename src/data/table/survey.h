#pragma once

// The first pass over a table: what each column holds.

#include <cstdint>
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

struct ColumnSurvey {
  std::int64_t empty = 0;
  std::int64_t missing = 0;       ///< Also the empty cells.
  std::int64_t placeholders = 0;  ///< Such as "None": missing among numbers, else a category.
  std::int64_t numbers = 0;
  std::int64_t others = 0;

  DecimalEvidence point;
  DecimalEvidence comma;
  ExampleCell ambiguous;  ///< A number that differs with the mark, such as 1.234.
  bool ambiguous_comma = false;
  bool counts_up = true;  ///< Whether each cell is an integer, one more than the last.
  std::int64_t last_integer = -1;

  /// Of the first few thousand `others`.
  struct Sample {
    std::int64_t cells = 0;
    std::int64_t distinct = 0;
    std::int64_t words = 0;
    std::int64_t with_unit = 0;
    ExampleCell unit;
  } sample;

  bool mostly_numbers() const { return numbers > 0 && numbers >= others; }
};

struct Survey {
  std::int64_t rows = 0;
  std::vector<ColumnSurvey> columns;
};

/// Throws if the table has no rows.
Survey survey_table(TableFile& file);

}  // namespace surefit
