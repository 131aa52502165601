#pragma once

// Whether a table's labels are classes, amounts, or several of yes and no.

#include <vector>

#include "data/table/notation.h"

namespace surefit {

/// For a training set whose labels are in these `columns`, of which there is at least one.
std::vector<ColumnPlan> plan_labels(TableFile& file, const Survey& survey, Notation& notation,
                                    const std::vector<std::size_t>& columns,
                                    const DataOptions& options, std::vector<Finding>& findings);

}  // namespace surefit
