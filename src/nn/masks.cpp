#include "surefit/masks.h"

#include <algorithm>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ops/layout.h"
#include "surefit/ops.h"

namespace surefit {

Tensor mask_of(const Tensor& x) { return TensorImpl::of(x).mask; }

Tensor with_mask(const Tensor& x, const Tensor& mask) {
  if (!mask.defined() && !mask_of(x).defined()) return x;
  // Whoever else holds `x` must not see its mask change.
  Tensor masked = alias(x);
  TensorImpl::of(masked).logits = logits_of(x);
  if (!mask.defined()) return masked;
  if (mask.rank() == 0 || mask.rank() > x.rank() ||
      !std::equal(mask.shape().begin(), mask.shape().end(), x.shape().begin())) {
    fail("a mask must have the leading axes of its tensor, which is {}; got {}",
         to_string(x.shape()), to_string(mask.shape()));
  }
  TensorImpl::of(masked).mask = cast(mask, DType::Bool);
  return masked;
}

Tensor length_mask(const Tensor& lengths, std::int64_t steps) {
  if (lengths.rank() == 0 || lengths.rank() > 2 || lengths.size() != lengths.dim(0)) {
    fail("lengths must be [batch] or [batch, 1], got {}", to_string(lengths.shape()));
  }
  return arange(steps) < reshape(lengths, {lengths.dim(0), 1});
}

}  // namespace surefit
