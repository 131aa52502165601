#include "nn/layers/input.h"

#include <algorithm>

#include "core/shape.h"
#include "surefit/ops.h"

namespace surefit {

InputLayer::InputLayer(Shape sample, const InputOptions& options)
    : UnaryLayer("InputLayer", "input_layer", options.name),
      sample_(std::move(sample)),
      dtype_(options.dtype) {
  if (std::ranges::any_of(sample_, [](auto size) { return size < 1 && size != kAnySize; })) {
    refuse("sizes must be positive or of any size (None), got {}", to_string(sample_));
  }
  if (sample_.size() >= kMaxRank) {
    refuse("a sample can have {} axes at most, got {}", kMaxRank - 1, sample_.size());
  }
}

Tensor InputLayer::call(const Tensor& x, CallContext& /*context*/) {
  // As in Keras, a last axis of size 1 comes and goes as needed: [n, 28, 28] suits [28, 28, 1].
  Shape shape = x.shape();
  if (!shape.empty() && shape.size() == sample_.size() && sample_.back() == 1) {
    shape.push_back(1);
  } else if (shape.size() == sample_.size() + 2 && shape.back() == 1) {
    shape.pop_back();
  }
  const auto suits = [](std::int64_t wanted, std::int64_t size) {
    return wanted == kAnySize || wanted == size;
  };
  if (shape.empty() ||
      !std::equal(sample_.begin(), sample_.end(), shape.begin() + 1, shape.end(), suits)) {
    refuse("expected input of shape {}, got {}", with_none(spec().shape), to_string(x.shape()));
  }
  const Tensor shaped = reshape(x, shape);
  return is_floating(x.dtype()) && !is_floating(dtype_) ? cast(shaped, dtype_) : shaped;
}

Spec InputLayer::spec() const {
  Spec spec{sample_, dtype_};
  spec.shape.insert(spec.shape.begin(), kAnySize);
  return spec;
}

LayerImpl::Config InputLayer::config() const {
  return {{"batch_shape", spec().shape}, {"dtype", std::string(to_string(dtype_))}};
}

Input::Input(const Shape& shape, const InputOptions& options)
    : Layer(std::make_shared<InputLayer>(shape, options)) {}

}  // namespace surefit
