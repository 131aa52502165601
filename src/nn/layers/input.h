#pragma once

#include "nn/layer.h"

namespace surefit {

class InputLayer : public UnaryLayer {
 public:
  InputLayer(Shape sample, const std::string& name);

  /// Without the batch axis. May hold kAnySize.
  const Shape& sample() const { return sample_; }
  bool keeps_mask() const override { return true; }
  std::string activation_after(const std::string& before) const override { return before; }

 private:
  Tensor call(const Tensor& x, CallContext& context) override;
  Config config() const override;

  Shape sample_;
};

}  // namespace surefit
