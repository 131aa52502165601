#pragma once

#include <cstdint>
#include <string_view>

#include "surefit/tensor.h"

namespace surefit {

/// Which values a loss takes as labels.
enum class LabelRange { Any, UnitInterval, NonNegative, ClassNumbers };

/// Reads the labels, and throws for the first that is outside `range`, naming its row.
/// `user` is the loss that the error names.
void check_label_values(std::string_view user, const Tensor& labels, LabelRange range,
                        std::int64_t classes);

}  // namespace surefit
