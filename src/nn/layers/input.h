#pragma once

#include "nn/layer.h"

namespace surefit {

class InputLayer : public UnaryLayer {
 public:
  InputLayer(Shape sample, const InputOptions& options);

  /// Without the batch axis. May hold kAnySize.
  const Shape& sample() const { return sample_; }
  Spec spec() const;
  bool keeps_mask() const override { return true; }
  std::string activation_after(const std::string& before) const override { return before; }

  /// The call that its symbols share, while there are any.
  std::weak_ptr<const LayerCall> symbol_call;

 private:
  Tensor call(const Tensor& x, CallContext& context) override;
  Config config() const override;

  Shape sample_;
  DType dtype_;
};

/// The symbol of a layer that is an InputLayer.
Symbol input_symbol(const Layer& input);

}  // namespace surefit
