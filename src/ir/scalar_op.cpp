#include "ir/scalar_op.h"

#include <array>
#include <limits>

namespace surefit {

std::string_view to_string(ScalarOp op) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"add",       "subtract",    "multiply",   "floor_divide", "mod",        "maximum",
       "minimum",   "negate",      "abs",        "divide",       "pow",        "floor",
       "ceil",      "round",       "sqrt",       "exp",          "expm1",      "log",
       "log1p",     "sin",         "cos",        "tanh",         "erf",        "equal",
       "not_equal", "less",        "less_equal", "logical_and",  "logical_or", "select",
       "cast",      "shift_right", "check_index"});
  static_assert(kNames.size() == static_cast<std::size_t>(ScalarOp::CheckIndex) + 1);
  return kNames[static_cast<std::size_t>(op)];
}

Literal identity_of(ScalarOp op, DType dtype) {
  if (op == ScalarOp::Add) return {0, 0};
  if (op == ScalarOp::Multiply) return {1, 1};
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::int64_t largest = dtype == DType::Int64 ? std::numeric_limits<std::int64_t>::max()
                                                     : std::numeric_limits<std::int32_t>::max();
  return op == ScalarOp::Minimum ? Literal{kInfinity, largest} : Literal{-kInfinity, -largest - 1};
}

}  // namespace surefit
