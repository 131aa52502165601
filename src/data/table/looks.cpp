#include "data/table/looks.h"

#include <algorithm>

#include "io/cell_quantity.h"

namespace surefit {
namespace {

// With fewer rows, values may all differ by chance.
constexpr std::int64_t kRowsToTellIds = 20;
// So many different values are still a choice among categories.
constexpr std::int64_t kFewValues = 20;
constexpr std::int64_t kFewClasses = 10;

using WordList = std::initializer_list<std::string_view>;

bool is_among(std::string_view word, WordList words) {
  return std::ranges::find(words, word) != words.end();
}

/// In lower case: "PassengerId" and "passenger_id" both have the words "passenger" and "id".
std::vector<std::string> words_of(const std::string& name) {
  const auto is_lower = [](char byte) { return byte >= 'a' && byte <= 'z'; };
  std::vector<std::string> words(1);
  char before = 0;
  for (const char byte : name) {
    const bool is_upper = byte >= 'A' && byte <= 'Z';
    const bool separates = std::string_view(" _-./:()[]\n").find(byte) != std::string_view::npos;
    if ((separates || (is_upper && is_lower(before))) && !words.back().empty())
      words.emplace_back();
    if (!separates) words.back() += is_upper ? static_cast<char>(byte + 32) : byte;
    before = byte;
  }
  if (words.size() > 1 && words.back().empty()) words.pop_back();
  return words;
}

bool has_word(const std::string& name, WordList wanted) {
  return std::ranges::any_of(words_of(name),
                             [&](const std::string& word) { return is_among(word, wanted); });
}

bool is_name_of_ids(const std::string& name) {
  const std::vector<std::string> words = words_of(name);
  return words.front() == "id" ||
         is_among(words.back(), {"id", "uid", "uuid", "key", "no", "nr"}) ||
         is_among(name_key(name), {"#", "index", "idx", "row", "rowid", "rownumber", "rownames",
                                   "userid", "customerid"});
}

// Or of the x of a curve.
bool is_name_of_times(const std::string& name) {
  return name.size() == 1 || (name.size() == 2 && name[1] >= '0' && name[1] <= '9') ||
         has_word(name, {"time",   "timestamp", "date",   "year",    "years",  "quarter", "month",
                         "months", "week",      "weeks",  "day",     "days",   "hour",    "hours",
                         "minute", "minutes",   "second", "seconds", "period", "step",    "age"});
}

std::int64_t quantities_in(const ColumnSurvey& column, std::string_view unit) {
  std::int64_t count = 0;
  for (const auto& [own, cells] : column.units) count += unit_ratio(own, unit) ? cells : 0;
  return count;
}

bool are_many(std::int64_t distinct, std::int64_t cells) {
  return distinct > kFewClasses || (distinct > 5 && distinct * 3 > cells * 2);
}

}  // namespace

std::string common_unit(const ColumnSurvey& column) {
  std::string best;
  std::pair<std::int64_t, std::int64_t> most{};
  for (const auto& [unit, cells] : column.units) {
    // The "O" of a mistyped "1O" is no unit.
    if (unit.empty() || (!is_usual_unit(unit) && cells * 2 < column.numbers)) continue;
    const std::pair count(quantities_in(column, unit), cells);
    if (count <= most) continue;
    most = count;
    best = unit;
  }
  return best;
}

bool has_few_words(const ColumnSurvey& column, const ColumnEncoding& known) {
  const std::int64_t readable = known.kind == ColumnEncoding::Kind::Date
                                    ? column.dates + column.compact_dates
                                    : column.numbers + quantities_in(column, known.unit);
  return readable * 10 >= column.filled() * 9;
}

bool looks_like_numbers(const ColumnSurvey& column) {
  const std::int64_t fitting = quantities_in(column, common_unit(column));
  const std::int64_t readable = column.numbers + fitting;
  const std::int64_t misfits = column.others - fitting;
  if (readable == 0) return false;
  // Such as 1, 2, 3 and "more", or "<=50K" and ">50K".
  const std::int64_t odd = misfits + column.bounds;
  if (column.values.distinct <= kFewValues && odd >= 3 && odd * 20 >= column.filled()) return false;
  // Such as the seats 12A and 3F.
  if ((column.quantities - fitting) * 4 > readable && column.quantities - fitting >= 3)
    return false;
  // Measurements, however often they are "not tested".
  if (column.words.distinct <= 5 && column.values.distinct > kFewValues) return true;
  // Codes, of which some happen to have no letters.
  if (column.words.distinct > kFewValues && misfits * 10 > readable) return false;
  return readable >= misfits;
}

bool looks_like_dates(const ColumnSurvey& column, const std::string& name) {
  const bool names_dates =
      name_key(name).ends_with("date") || has_word(name, {"date", "day", "datum"});
  const std::int64_t dates = column.dates + (names_dates ? column.compact_dates : 0);
  return dates > 0 && dates * 5 >= column.filled() * 4;
}

bool looks_like_text(const ColumnSurvey& column, const std::string& name) {
  const bool varied = column.words.distinct * 2 > column.words.cells;
  return (static_cast<double>(column.word_count) >
              (varied ? 2.5 : 10) * static_cast<double>(column.words.cells) &&
          column.quantities * 2 <= column.others) ||
         is_among(name_key(name), {"text", "review", "sentence", "tweet"});
}

bool looks_like_flags(const ColumnSurvey& column) {
  return column.truths == column.others && !column.point.fraction && column.comma.proofs == 0 &&
         column.least >= 0 && column.greatest <= 1;
}

bool holds_integers(const ColumnSurvey& column) {
  return column.numbers > 0 && column.others == 0 && !column.point.fraction &&
         column.comma.proofs == 0 && column.ambiguous.line == 0;
}

bool holds_country_codes(const ColumnSurvey& column) {
  return column.two_capitals == column.filled() && column.values.distinct > 1;
}

bool has_unique_values(const ColumnSurvey& column) {
  return column.values.cells >= kRowsToTellIds &&
         column.values.distinct * 20 >= column.values.cells * 19;
}

bool looks_like_row_ids(const ColumnSurvey& column, const std::string& name, bool is_first) {
  if (!holds_integers(column)) return false;
  if (is_name_of_ids(name) && column.values.distinct == column.values.cells && column.numbers > 1)
    return true;
  if (!has_unique_values(column)) return false;
  return is_name_of_ids(name) || column.padded > 0 ||
         (is_first && column.counts_up && !is_name_of_times(name));
}

bool is_name_of_codes(const std::string& name) {
  const std::vector<std::string> words = words_of(name);
  return words.front() == "id" ||
         is_among(words.back(), {"id", "code", "zip", "zipcode", "postcode", "plz", "sku"});
}

bool looks_like_amounts(const std::map<double, std::int64_t>& counts, const std::string& name) {
  std::int64_t rows = 0;
  std::int64_t rarest = std::numeric_limits<std::int64_t>::max();
  std::int64_t commonest = 0;
  for (const auto& [value, count] : counts) {
    rows += count;
    rarest = std::min(rarest, count);
    commonest = std::max(commonest, count);
  }
  const std::int64_t distinct = std::ssize(counts);
  if (!are_many(distinct, rows)) return false;
  if (rows >= distinct * 2 &&
      (is_name_of_codes(name) || is_among(words_of(name).back(), {"class", "category"})))
    return false;
  const bool names_classes =
      has_word(name, {"label", "labels", "class", "category", "type", "target"});
  if (names_classes && distinct <= kFewValues && rows >= distinct * 2) return false;
  // Classes that were numbered start at 0 or 1, leave out no number, and are often of one size.
  const double first = counts.begin()->first;
  if ((first != 0 && first != 1) ||
      counts.rbegin()->first - first + 1 != static_cast<double>(distinct))
    return true;
  const bool are_even = commonest * 2 <= rarest * (distinct <= kFewValues ? 6 : 3);
  return !names_classes && (rarest < 5 || !are_even);
}

bool may_be_amounts(const ColumnSurvey& column) {
  const double range = std::min(column.greatest - column.least + 1, 1e9);
  return column.padded == 0 &&
         (column.quantities > 0 || are_many(static_cast<std::int64_t>(range), column.filled()));
}

}  // namespace surefit
