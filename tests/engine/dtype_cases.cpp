// Rows of the other families again, in the dtypes that kernels hold in wider registers or compute
// without vectors. Each dtype takes its own sample of them.

#include <algorithm>

#include "engine/op_cases.h"

namespace surefit::testing {
namespace {

using enum DType;

/// Whether the row takes and gives `dtype`, in values that are not chosen for its limits.
bool is_about(const OpCase& row, DType dtype) {
  const auto has_it = [&](const Input& input) { return input.dtype == dtype; };
  const auto is_fixed = [&](const Input& input) { return has_it(input) && !input.values.empty(); };
  return row.result == dtype && std::ranges::any_of(row.inputs, has_it) &&
         std::ranges::none_of(row.inputs, is_fixed) && !row.name.starts_with("cast");
}

OpCase retyped(OpCase row, DType dtype) {
  for (Input& input : row.inputs) {
    if (input.dtype != row.result) continue;
    input.dtype = dtype;
    if (!is_floating(dtype)) input = any_values(input.shape, dtype);
  }
  row.result = dtype;
  // Finite differences need more digits than a 16-bit float has.
  row.derivatives =
      std::min(row.derivatives, dtype == Float64 ? Derivatives::First : Derivatives::None);
  row.tolerance = dtype == Float64 ? 1e-12 : dtype == Float16 ? 2e-3 : 1.6e-2;
  return row;
}

OpCases resampled(DType from, const std::vector<DType>& dtypes, std::size_t period) {
  OpCases cases;
  std::size_t turn = 0;
  for (const auto family : {unary_cases, binary_cases, reduction_cases, product_cases, layout_cases,
                            indexing_cases, convolution_cases, pooling_cases}) {
    for (const OpCase& row : family()) {
      if (!is_about(row, from)) continue;
      if (const std::size_t which = turn++ % period; which < dtypes.size())
        cases.push_back(retyped(row, dtypes[which]));
    }
  }
  return cases;
}

}  // namespace

OpCases other_float_cases() { return resampled(Float32, {Float16, BFloat16, Float64}, 7); }
OpCases small_integer_cases() { return resampled(UInt8, {Int8, Int16, UInt16, UInt32}, 4); }

}  // namespace surefit::testing
