#include "nn/weighting.h"

#include <algorithm>

#include "core/errors.h"
#include "surefit/masks.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// Unlike broadcasting, this lines the axes up from the first.
Tensor spread(std::string_view user, std::string_view what, const Tensor& factors,
              const Shape& shape) {
  Shape own = factors.shape();
  while (own.size() > shape.size() && own.back() == 1) own.pop_back();
  const auto fits = [](std::int64_t size, std::int64_t wanted) {
    return size == 1 || size == wanted;
  };
  if (own.size() > shape.size() || !std::equal(own.begin(), own.end(), shape.begin(), fits)) {
    fail("{}: expected {} of shape {}, or of its leading axes, got {}", user, what,
         to_string(shape), to_string(factors.shape()));
  }
  own.resize(shape.size(), 1);
  return broadcast_to(reshape(factors, own), shape);
}

}  // namespace

Tensor Weighted::products() const {
  if (!weights.defined()) return values;
  return mask.defined() ? where(mask, values * weights, 0.0) : values * weights;
}

Weighted weigh(std::string_view user, const ValueFunction& function, const Tensor& labels,
               const Tensor& predictions, const Tensor& sample_weight) {
  const Tensor mask = mask_of(predictions);
  if (!mask.defined() && !sample_weight.defined()) return {function(labels, predictions)};

  // A loss averages over the last axis. With one output for each row or step, that axis must be
  // the one of size 1, or the places that are to be weighed would be averaged away.
  const int factor_rank = std::max(mask.defined() ? mask.rank() : 0,
                                   sample_weight.defined() ? sample_weight.rank() : 0);
  const Tensor p = predictions.rank() == 1 && labels.size() == predictions.size()
                       ? expand_dims(predictions, -1)
                       : predictions;
  const bool lacks_unit_axis =
      p.rank() == labels.rank() + 1 && p.dim(-1) == 1 && factor_rank >= labels.rank();
  Weighted result{function(lacks_unit_axis ? expand_dims(labels, -1) : labels, p)};

  const Shape& shape = result.values.shape();
  if (sample_weight.defined()) {
    result.weights = spread(user, "sample_weight", cast(sample_weight, DType::Float32), shape);
  }
  if (mask.defined()) {
    result.mask = spread(user, "a mask", mask, shape);
    result.weights = sample_weight.defined() ? where(result.mask, result.weights, 0.0)
                                             : cast(result.mask, DType::Float32);
  }
  return result;
}

}  // namespace surefit
