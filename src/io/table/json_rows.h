#pragma once

#include "io/table/converted_table.h"

namespace surefit {

/// JSON Lines, or one JSON list of objects. Each object is a row, and the columns are the keys in
/// the order of their first appearance. What is nested gets names such as "size.width" and
/// "tags.0".
ConvertedTable read_json_rows(Utf8Stream& text);

}  // namespace surefit
