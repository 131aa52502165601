#include "ops/promotion.h"

#include <algorithm>
#include <utility>

#include "core/tensor_impl.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

template <class T>
Tensor scalar(T value) {
  return Tensor::from_bytes(&value, sizeof value, {}, dtype_of<T>());
}

}  // namespace

DType common_dtype(const Tensors& operands) {
  // DType's order is the order of promotion.
  DType tensors = DType::Bool;
  DType numbers = DType::Bool;
  bool numbers_fit_a_byte = true;
  for (const Tensor& operand : operands) {
    if (!TensorImpl::of(operand).is_number) {
      tensors = std::max(tensors, operand.dtype());
      continue;
    }
    numbers = std::max(numbers, operand.dtype());
    numbers_fit_a_byte &=
        !is_floating(operand.dtype()) && std::in_range<std::uint8_t>(literal_of(operand).integer);
  }
  return tensors == DType::UInt8 && numbers_fit_a_byte ? tensors : std::max(tensors, numbers);
}

Tensor as_floating(const Tensor& x) { return is_floating(x.dtype()) ? x : cast(x, DType::Float32); }

Literal literal_of(const Tensor& x) {
  std::int64_t integer = 0;
  switch (x.dtype()) {
    default: return {.real = *static_cast<const float*>(x.data())};
    case DType::Bool:
    case DType::UInt8: integer = *static_cast<const std::uint8_t*>(x.data()); break;
    case DType::Int32: integer = *static_cast<const std::int32_t*>(x.data()); break;
    case DType::Int64: integer = *static_cast<const std::int64_t*>(x.data()); break;
  }
  return {static_cast<double>(integer), integer};
}

Tensor scalar_of(const Literal& literal, DType dtype) {
  switch (dtype) {
    case DType::Bool: return scalar(literal.integer != 0);
    case DType::UInt8: return scalar(static_cast<std::uint8_t>(literal.integer));
    case DType::Int32: return scalar(static_cast<std::int32_t>(literal.integer));
    case DType::Int64: return scalar(literal.integer);
    default: break;
  }
  return scalar(static_cast<float>(literal.real));
}

}  // namespace surefit
