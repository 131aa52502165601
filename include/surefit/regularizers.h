#pragma once

// Penalties on weights or outputs that are added to the loss, with Keras's names and defaults.

#include <memory>
#include <string>

#include "surefit/tensor.h"

namespace surefit {

class RegularizerImpl;

class Regularizer {
 public:
  /// No penalty. Only `defined()` may be called on it.
  Regularizer() = default;
  /// "l1", "l2" or "l1_l2", with its defaults.
  Regularizer(const std::string& name);                              // NOLINT(*-explicit-*)
  Regularizer(const char* name) : Regularizer(std::string(name)) {}  // NOLINT(*-explicit-*)

  bool defined() const { return impl_ != nullptr; }

  /// The penalty on `x`: a float32 scalar.
  Tensor operator()(const Tensor& x) const;

 protected:
  explicit Regularizer(std::shared_ptr<const RegularizerImpl> impl);

 private:
  friend class RegularizerImpl;
  std::shared_ptr<const RegularizerImpl> impl_;
};

namespace regularizers {

/// l1 * sum(abs(x)).
struct L1 : Regularizer {
  explicit L1(double l1 = 0.01);
};
/// l2 * sum(square(x)).
struct L2 : Regularizer {
  explicit L2(double l2 = 0.01);
};
/// The sum of both.
struct L1L2 : Regularizer {
  explicit L1L2(double l1 = 0, double l2 = 0);
};

}  // namespace regularizers
}  // namespace surefit
