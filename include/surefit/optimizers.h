#pragma once

// Optimizers, with Keras's names, defaults and numerics.

#include <cstdint>
#include <memory>
#include <string>

#include "surefit/tensor.h"
#include "surefit/variable.h"

namespace surefit {

class OptimizerImpl;

/// Copies are the same optimizer, and share its state.
class Optimizer {
 public:
  /// "adam" or "sgd", in any case, with its defaults.
  Optimizer(const std::string& name);                            // NOLINT(*-explicit-*)
  Optimizer(const char* name) : Optimizer(std::string(name)) {}  // NOLINT(*-explicit-*)

  /// "adam" or "sgd".
  const std::string& name() const;

  /// Takes one step, eagerly or inside `compile`. Each gradient has its variable's shape and
  /// dtype. A variable's slots, such as its momentum, start at zero when it is first seen.
  void apply(const Tensors& gradients, const Variables& variables) const;

  double learning_rate() const;
  /// Compiled steps use the new rate from their next call, without being traced again.
  void set_learning_rate(double rate) const;
  /// The number of steps taken.
  std::int64_t iterations() const;
  /// The state in Keras's order: the step count, the learning rate, then the slots.
  Variables variables() const;

 protected:
  explicit Optimizer(std::shared_ptr<OptimizerImpl> impl);

 private:
  friend class OptimizerImpl;
  std::shared_ptr<OptimizerImpl> impl_;
};

struct SGDOptions {
  double learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
};
struct SGD : Optimizer {
  explicit SGD(const SGDOptions& options = {});
};

struct AdamOptions {
  double learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;  ///< Added to the root of the uncorrected second moment.
  bool amsgrad = false;
};
struct Adam : Optimizer {
  explicit Adam(const AdamOptions& options = {});
};

}  // namespace surefit
