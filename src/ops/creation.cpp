#include <limits>

#include "core/errors.h"
#include "ir/dispatch.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

SUREFIT_OP(
    kArange, .name = "arange", .kind = OpKind::Iota,
    .infer = [](const Types&, const Attrs& attrs) { return Types{attrs.as<TypeAttrs>().type}; },
    .gradient = no_gradient);

}  // namespace

Tensor full(const Shape& shape, const Tensor& value, DType dtype, Device device) {
  return broadcast_to(cast(value, dtype).to(device), shape);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return full(shape, 0, dtype, device);
}
Tensor ones(const Shape& shape, DType dtype, Device device) {
  return full(shape, 1, dtype, device);
}
Tensor zeros_like(const Tensor& x) { return zeros(x.shape(), x.dtype(), x.device()); }
Tensor ones_like(const Tensor& x) { return ones(x.shape(), x.dtype(), x.device()); }

Tensor arange(std::int64_t count, DType dtype, Device device) {
  if (count < 0) fail("arange: the count cannot be negative, got {}", count);
  const bool wide = count > std::numeric_limits<std::int32_t>::max();
  return cast(invoke(kArange, {}, TypeAttrs{{{count}, wide ? DType::Int64 : DType::Int32}}, device),
              dtype);
}

Tensor one_hot(const Tensor& indices, std::int64_t classes, DType dtype) {
  if (is_floating(indices.dtype()))
    fail("one_hot: indices must be integers, got {}", to_string(indices.dtype()));
  if (classes < 0) fail("one_hot: the number of classes cannot be negative, got {}", classes);
  return cast(equal(expand_dims(indices, -1), arange(classes, DType::Int32, indices.device())),
              dtype);
}

}  // namespace surefit
