#pragma once

#include "data/table/columns.h"

namespace surefit {

/// Goes through the rows for the means, categories, vocabularies and classes. Rows that are to
/// validate add no words.
Encoding learn_encoding(TableFile& file, const TablePlan& plan, const DataOptions& options,
                        std::vector<Finding>& findings);

}  // namespace surefit
