#pragma once

// What a column looks like, by its survey and its name. docs/tables.md states these rules.

#include <cstdint>
#include <map>
#include <string>

#include "data/table/survey.h"

namespace surefit {

/// The unit that most of the column's quantities have or can be converted to. It may be empty.
std::string common_unit(const ColumnSurvey& column);

/// Whether at most a tenth of its values cannot be read as `known` is.
bool has_few_words(const ColumnSurvey& column, const ColumnEncoding& known);

/// Whether it holds numbers, perhaps with units, bounds and some words between them.
bool looks_like_numbers(const ColumnSurvey& column);
bool looks_like_dates(const ColumnSurvey& column, const std::string& name);
bool looks_like_text(const ColumnSurvey& column, const std::string& name);
/// Whether its values are yes and no, true and false, or 0 and 1.
bool looks_like_flags(const ColumnSurvey& column);
/// Whether its values are whole numbers with nothing around them.
bool holds_integers(const ColumnSurvey& column);
/// Whether its values are such as "DE" and "FR", so that "NA" is one too.
bool holds_country_codes(const ColumnSurvey& column);
/// Whether there are enough values to tell, and nearly all differ.
bool has_unique_values(const ColumnSurvey& column);
/// Whether its integers only tell the rows apart.
bool looks_like_row_ids(const ColumnSurvey& column, const std::string& name, bool is_first);
/// Such as "store_id" and "zip", whose numbers name things.
bool is_name_of_codes(const std::string& name);

/// Whether labels that are whole numbers are amounts. `counts` says how often each occurs.
bool looks_like_amounts(const std::map<double, std::int64_t>& counts, const std::string& name);
/// False if they are classes however often each occurs, which spares counting them.
bool may_be_amounts(const ColumnSurvey& column);

}  // namespace surefit
