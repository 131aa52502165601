#include "data/table/survey.h"

#include <algorithm>
#include <cmath>

#include "io/cell.h"
#include "io/cell_date.h"
#include "io/cell_quantity.h"

namespace surefit {
namespace {

constexpr std::size_t kMostUnits = 32;

// Chinese and Japanese have no spaces. Their characters start with these bytes.
std::int64_t rough_word_count(std::string_view cell) {
  std::int64_t halves = 2;
  for (const unsigned char byte : cell.substr(0, 200)) {
    halves += byte == ' ' ? 2 : byte >= 0xe3 && byte <= 0xe9;
  }
  return halves / 2;
}

class VarietyCounter {
 public:
  /// Returns false if it has seen `most` cells already.
  bool add(std::string_view cell, std::size_t most) {
    if (hashes_.size() == most) return false;
    hashes_.push_back(std::hash<std::string_view>()(cell));
    return true;
  }

  Variety finish() {
    std::ranges::sort(hashes_);
    return {std::ssize(hashes_), std::unique(hashes_.begin(), hashes_.end()) - hashes_.begin()};
  }

 private:
  std::vector<std::size_t> hashes_;
};

class ColumnSurveyor {
 public:
  explicit ColumnSurveyor(std::size_t sample_size) : sample_size_(sample_size) {}

  void add(std::string_view cell, std::int64_t line) {
    if (is_small_integer(cell)) {
      add_integer(cell, line);
    } else {
      seen_.counts_up = false;
      if (!add_number(cell, line) && !add_other(cell, line)) return;
    }
    values_.add(cell, sample_size_);
  }

  ColumnSurvey finish() {
    seen_.values = values_.finish();
    seen_.words = words_.finish();
    return std::move(seen_);
  }

 private:
  void count_number(double value) {
    ++seen_.numbers;
    seen_.least = std::min(seen_.least, value);
    seen_.greatest = std::max(seen_.greatest, value);
  }

  void add_integer(std::string_view cell, std::int64_t line) {
    std::int64_t value = 0;
    for (const char digit : cell) value = value * 10 + (digit - '0');
    count_number(static_cast<double>(value));
    seen_.padded += cell[0] == '0' && cell.size() > 1;
    seen_.counts_up =
        seen_.counts_up && (seen_.last_integer < 0 || value == seen_.last_integer + 1);
    seen_.last_integer = value;
    if (cell.size() == 8 && add_date(cell, line)) ++seen_.compact_dates;
  }

  bool add_number(std::string_view cell, std::int64_t line) {
    const std::optional<double> value = weigh_marks(cell, line, false);
    if (!value) return false;
    count_number(*value);
    seen_.padded += cell[0] == '0' && cell.find_first_not_of("0123456789") == cell.npos;
    return true;
  }

  // Gives the number, by a decimal point if it can be so read.
  std::optional<double> weigh_marks(std::string_view digits, std::int64_t line, bool has_point) {
    const std::optional<double> point = parse_number(digits, '.');
    std::optional<double> comma = parse_number(digits, ',');
    if (!point && !comma) return std::nullopt;
    if (has_point && point && point != comma) comma.reset();
    const bool has_comma = digits.find(',') != digits.npos;
    seen_.has_commas |= has_comma;
    seen_.point.proofs += !comma;
    seen_.comma.proofs += !point;
    seen_.point.fraction |= point && *point != std::trunc(*point);
    seen_.comma.fraction |= comma && *comma != std::trunc(*comma);
    if (point && comma && *point != *comma && !seen_.ambiguous_comma) {
      seen_.ambiguous_comma = has_comma;
      if (seen_.ambiguous.line == 0 || has_comma) seen_.ambiguous = {line, std::string(digits)};
    }
    return point ? point : comma;
  }

  // Returns false if the cell has no value.
  bool add_other(std::string_view cell, std::int64_t line) {
    if (is_missing(cell)) {
      ++seen_.missing;
      seen_.empty += cell.empty();
      return false;
    }
    if (is_missing_number(cell)) {
      ++seen_.placeholders;
      return false;
    }
    ++seen_.others;
    const bool has_digit = cell.substr(0, 20).find_first_of("0123456789") != cell.npos;
    if (has_digit && add_date(cell, line)) {
      ++seen_.dates;
    } else if (has_digit && add_quantity(cell, line)) {
      return true;
    }
    const auto is_capital = [](char byte) { return byte >= 'A' && byte <= 'Z'; };
    seen_.two_capitals += cell.size() == 2 && std::ranges::all_of(cell, is_capital);
    seen_.truths += parse_truth(cell).has_value();
    if (words_.add(cell, sample_size_)) seen_.word_count += rough_word_count(cell);
    return true;
  }

  bool add_quantity(std::string_view cell, std::int64_t line) {
    const std::optional<Quantity> quantity = split_quantity(cell);
    if (!quantity) return false;
    ++seen_.quantities;
    seen_.bounds += quantity->bound != 0;
    weigh_marks(quantity->digits, line, implies_decimal_point(quantity->unit));
    if (seen_.units.size() < kMostUnits || seen_.units.contains(quantity->unit))
      ++seen_.units[quantity->unit];
    return true;
  }

  bool add_date(std::string_view cell, std::int64_t line) {
    const std::optional<double> day_first = parse_date(cell, DateOrder::DayFirst);
    const std::optional<double> month_first = parse_date(cell, DateOrder::MonthFirst);
    const auto weigh = [](DateEvidence& evidence, std::optional<double> time, bool is_proof) {
      if (!time) return;
      evidence.proofs += is_proof;
      evidence.rises += *time > evidence.last.value_or(*time);
      evidence.falls += *time < evidence.last.value_or(*time);
      evidence.last = time;
    };
    weigh(seen_.day_first, day_first, !month_first);
    weigh(seen_.month_first, month_first, !day_first);
    if (day_first && month_first && day_first != month_first && seen_.ambiguous_date.line == 0)
      seen_.ambiguous_date = {line, std::string(cell)};
    return day_first || month_first;
  }

  std::size_t sample_size_;
  ColumnSurvey seen_;
  VarietyCounter values_;
  VarietyCounter words_;
};

}  // namespace

Survey survey_table(TableFile& file) {
  const std::size_t width = file.names().size();
  const std::size_t sample_size = std::clamp<std::size_t>(500'000 / width, 50, 10'000);
  std::vector<ColumnSurveyor> surveyors(width, ColumnSurveyor(sample_size));
  Survey survey;
  file.for_each_row([&](const CsvRow& row, std::int64_t) {
    ++survey.rows;
    for (std::size_t i = 0; i < width; ++i) surveyors[i].add(row.cells[i], row.line);
  });
  if (survey.rows == 0 && file.ragged_rows().count() > 0) {
    fail("{}: every row was skipped: {}", file.path(), file.ragged_rows().examples());
  }
  if (survey.rows + file.gaps() == 0) {
    fail("{}: the table has no rows below its header: {}", file.path(), file.listed_names());
  }
  for (ColumnSurveyor& surveyor : surveyors) survey.columns.push_back(surveyor.finish());
  return survey;
}

}  // namespace surefit
