#pragma once

// Whether data is on the scale of the data that a model was trained on.

#include <cstddef>
#include <optional>
#include <string>

#include "io/input_summary.h"
#include "train/step_function.h"

namespace surefit::guards {

/// Measures one array. Empty if there are too few rows to tell, or so few that the statistics would
/// reveal them.
std::optional<ArrayScale> scale_of(const Rows& rows, std::size_t array, bool lenient);

/// The evidence, if that array of `rows` is on another scale, such as "values of about 128 where
/// training had about 0.5". It reads a few thousand values at most.
std::optional<std::string> scale_difference(const ArrayScale& trained, const Rows& rows);

}  // namespace surefit::guards
