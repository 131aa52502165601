#pragma once

#include <memory>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

struct LayerCall;

/// Stands for a batch of values while a functional model is put together: Keras's KerasTensor.
/// An Input is one, and a layer that is called on symbols gives more.
class Symbol {
 public:
  /// No symbol. Only `defined()` may be called on it.
  Symbol() = default;

  bool defined() const { return call_ != nullptr; }
  /// With kAnySize for the batch and for any other size that is not known yet.
  const Shape& shape() const;

 private:
  friend struct LayerCall;
  std::shared_ptr<const LayerCall> call_;
  std::size_t output_ = 0;
};

using Symbols = std::vector<Symbol>;

/// CallOptions, for a call on symbols. Whether it trains follows from the model's mode.
struct SymbolOptions {
  Symbol mask{};
  Symbol lengths{};
  Symbols initial_state{};
};

}  // namespace surefit
