#pragma once

#include <vector>

#include "data/reader.h"
#include "data/table/plan.h"
#include "data/table/survey.h"

namespace surefit {

/// Finds the columns of the request's Encoding in the file. Without one, chooses by the options
/// and by what each column holds.
TablePlan plan_columns(TableFile& file, const Survey& survey, const ReadRequest& request,
                       std::vector<Finding>& findings);

}  // namespace surefit
