#include "nn/precision.h"

#include <algorithm>

#include "core/tensor_impl.h"
#include "nn/layer.h"
#include "surefit/ops.h"

namespace surefit {

DType compute_dtype_of(std::string_view policy) {
  if (policy == "float32") return DType::Float32;
  if (policy == "mixed_bfloat16") return DType::BFloat16;
  fail(R"(unsupported dtype policy "{}": expected "float32" or "mixed_bfloat16")", policy);
}

std::string policy_of(DType compute_dtype) {
  return compute_dtype == DType::BFloat16 ? "mixed_bfloat16" : "float32";
}

void LayerImpl::set_compute_dtype(DType dtype) {
  for (LayerImpl* layer : all_layers()) layer->compute_dtype_ = dtype;
}

Tensor LayerImpl::affine(const Tensor& rows, const Tensor& kernel, const Tensor& bias) const {
  const Tensor product = matmul(cast(rows, compute_dtype_), cast(kernel, compute_dtype_));
  return bias.defined() ? product + cast(bias, compute_dtype_) : product;
}

Tensor LayerImpl::passed_on(const Tensor& output, const Tensors& inputs) const {
  const auto is_narrow = [](const Tensor& x) { return x.dtype() == DType::BFloat16; };
  const auto as = [&](DType dtype) { return with_mask(cast(output, dtype), mask_of(output)); };
  if (is_model()) return is_narrow(output) ? as(DType::Float32) : output;
  // Probabilities stay as they are, and with them the logits that a loss looks for.
  if (compute_dtype_ == DType::Float32 || output.dtype() != DType::Float32 || logits_of(output)) {
    return output;
  }
  // Data is not rounded before it meets a weight: it may be ids, on their way to an Embedding.
  const bool untouched =
      weights_.empty() && sublayers_.empty() && std::ranges::none_of(inputs, is_narrow);
  return untouched ? output : as(compute_dtype_);
}

std::string Layer::dtype_policy() const { return policy_of(impl_->compute_dtype()); }

void Layer::set_dtype_policy(const std::string& policy) const {
  const auto locked = impl_->lock();
  impl_->set_compute_dtype(compute_dtype_of(policy));
}

}  // namespace surefit
