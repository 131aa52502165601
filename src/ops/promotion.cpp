#include "ops/promotion.h"

#include <algorithm>
#include <utility>

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// Whether a C++ number keeps its kind and, if it is whole, its value in `dtype`.
bool fits(const Tensor& number, DType dtype) {
  if (is_floating(number.dtype()) || is_floating(dtype)) return is_floating(dtype);
  if (dtype == DType::Bool) return number.dtype() == DType::Bool;
  const std::int64_t value = literal_of(number).integer;
  return visit_element(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) return std::in_range<T>(value);
    return true;
  });
}

}  // namespace

DType common_dtype(const Tensors& operands) {
  DType tensors = DType::Bool;
  for (const Tensor& operand : operands) {
    if (!TensorImpl::of(operand).is_number) tensors = promote(tensors, operand.dtype());
  }
  DType all = tensors;
  for (const Tensor& operand : operands) {
    if (TensorImpl::of(operand).is_number && !fits(operand, tensors))
      all = promote(all, operand.dtype());
  }
  return all;
}

DType floating_dtype(const Tensors& operands) {
  const DType dtype = common_dtype(operands);
  return is_floating(dtype) ? dtype : DType::Float32;
}

Tensor as_floating(const Tensor& x) { return is_floating(x.dtype()) ? x : as_float32(x); }
Tensor as_float32(const Tensor& x) { return cast(x, DType::Float32); }

}  // namespace surefit
