#pragma once

// What the model, as it now is, makes of a few rows. Each of these costs a forward pass on the CPU,
// so the guards ask only when other evidence gives reason to.

#include <cstdint>
#include <map>
#include <optional>

#include "diagnostics/guards/roles.h"

namespace surefit::guards {

struct Score {
  std::int64_t rows = 0;
  double loss = 0;
  std::optional<double> accuracy{};  ///< If there is one output, and its labels are classes.
};

/// Scores a sample of `rows`, which is the same at each call. The graph's values in `replaced` are
/// taken as given. Empty if the step does not have exactly one loss, or if even one batch would
/// take long.
std::optional<Score> rescore(const GraphAnalysis& step, const Roles& roles, const Rows& rows,
                             const std::map<ValueId, Tensor>& replaced = {});

/// Whether rows with different labels all get the same prediction.
bool predicts_one_thing(const GraphAnalysis& step, const Roles& roles, const Rows& rows);

}  // namespace surefit::guards
