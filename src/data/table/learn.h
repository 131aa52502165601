#pragma once

#include "data/table/plan.h"
#include "data/table/table_file.h"

namespace surefit {

/// Goes through the rows for the means, categories, vocabularies and classes. Rows that are to
/// validate add no words, and no categories to an Embedding. An input that has no value in any row
/// that is kept is taken out of the plan.
Encoding learn_encoding(TableFile& file, TablePlan& plan, const DataOptions& options,
                        std::vector<Finding>& findings);

}  // namespace surefit
