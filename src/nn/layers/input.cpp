#include "nn/layers/input.h"

#include <algorithm>

#include "core/shape.h"
#include "surefit/ops.h"

namespace surefit {

InputLayer::InputLayer(Shape sample, const std::string& name)
    : UnaryLayer("InputLayer", "input_layer", name), sample_(std::move(sample)) {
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
    refuse("expected input of shape {}, got {}", with_batch_axis(sample_), to_string(x.shape()));
  }
  return shape == x.shape() ? x : reshape(x, shape);
}

LayerImpl::Config InputLayer::config() const {
  Shape batch_shape = sample_;
  batch_shape.insert(batch_shape.begin(), kAnySize);
  return {{"batch_shape", batch_shape}};
}

Input::Input(const Shape& shape, const LayerOptions& options)
    : Layer(std::make_shared<InputLayer>(shape, options.name)) {}

}  // namespace surefit
