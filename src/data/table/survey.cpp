#include "data/table/survey.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "io/cell.h"

namespace surefit {
namespace {

// Chinese and Japanese have no spaces. Their characters start with these bytes.
std::int64_t rough_word_count(std::string_view cell) {
  std::int64_t halves = 2;
  for (const unsigned char byte : cell.substr(0, 200)) {
    halves += byte == ' ' ? 2 : byte >= 0xe3 && byte <= 0xe9;
  }
  return halves / 2;
}

void note_integer(ColumnSurvey& column, std::string_view cell) {
  ++column.numbers;
  if (!column.counts_up) return;
  const auto value = static_cast<std::int64_t>(parse_number(cell, '.').value_or(0));
  column.counts_up = column.last_integer < 0 || value == column.last_integer + 1;
  column.last_integer = value;
}

bool note_number(ColumnSurvey& column, std::string_view cell, std::int64_t line) {
  const std::optional<double> point = parse_number(cell, '.');
  const std::optional<double> comma = parse_number(cell, ',');
  if (!point && !comma) return false;
  ++column.numbers;
  column.point.proofs += !comma;
  column.comma.proofs += !point;
  column.point.fraction |= point && *point != std::trunc(*point);
  column.comma.fraction |= comma && *comma != std::trunc(*comma);
  if (point && comma && *point != *comma && !column.ambiguous_comma) {
    column.ambiguous_comma = cell.find(',') != cell.npos;
    if (column.ambiguous.line == 0 || column.ambiguous_comma) {
      column.ambiguous = {line, std::string(cell)};
    }
  }
  return true;
}

void note_other(ColumnSurvey::Sample& sample, std::unordered_set<std::size_t>& seen,
                std::string_view cell, std::int64_t line) {
  ++sample.cells;
  sample.distinct += seen.insert(std::hash<std::string_view>()(cell)).second;
  sample.words += rough_word_count(cell);
  if (is_number_with_unit(cell) && sample.with_unit++ == 0) sample.unit = {line, std::string(cell)};
}

}  // namespace

Survey survey_table(TableFile& file) {
  const std::size_t width = file.names().size();
  const std::int64_t sample_size =
      std::clamp<std::int64_t>(1'000'000 / static_cast<std::int64_t>(width), 20, 10'000);
  Survey survey{.columns = std::vector<ColumnSurvey>(width)};
  std::vector<std::unordered_set<std::size_t>> seen(width);
  file.for_each_row([&](const CsvRow& row, std::int64_t) {
    ++survey.rows;
    for (std::size_t i = 0; i < width; ++i) {
      ColumnSurvey& column = survey.columns[i];
      const std::string_view cell = row.cells[i];
      if (is_small_integer(cell)) {
        note_integer(column, cell);
        continue;
      }
      column.counts_up = false;
      if (note_number(column, cell, row.line)) continue;
      if (is_missing(cell)) {
        ++column.missing;
        column.empty += cell.empty();
      } else if (is_missing_number(cell)) {
        ++column.placeholders;
      } else if (++column.others <= sample_size) {
        note_other(column.sample, seen[i], cell, row.line);
      }
    }
  });
  if (survey.rows == 0 && file.ragged_rows().count() > 0) {
    fail("{}: every row was skipped: {}", file.path(), file.ragged_rows().examples());
  }
  if (survey.rows + file.gaps() == 0) {
    fail("{}: the table has no rows below its header: {}", file.path(), file.listed_names());
  }
  return survey;
}

}  // namespace surefit
