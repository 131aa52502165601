#pragma once

// Optimizers, with Keras's names, defaults and numerics. A step clips the gradients, decays the
// weights, and then applies the optimizer's own rule. All take these options, where 0 is off:
//
//   weight_decay      w -= w * weight_decay * learning rate
//   clipnorm          scales each gradient down to this norm
//   clipvalue         limits each element of a gradient to this size
//   global_clipnorm   scales all gradients down to this norm together; one kind of clipping at most
//   gradient_accumulation_steps
//                     takes one step for this many calls, with the mean of their gradients

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "surefit/schedules.h"
#include "surefit/tensor.h"
#include "surefit/variable.h"

namespace surefit {

class OptimizerImpl;

/// Copies are the same optimizer, and share its state.
class Optimizer {
 public:
  /// "adam", "adamw", "rmsprop" or "sgd", in any case, with its defaults.
  Optimizer(const std::string& name);                            // NOLINT(*-explicit-*)
  Optimizer(const char* name) : Optimizer(std::string(name)) {}  // NOLINT(*-explicit-*)

  /// Such as "adam".
  const std::string& name() const;

  /// Takes one step, eagerly or inside `compile`. Each gradient has its variable's shape and
  /// dtype. A variable's slots, such as its momentum, start at zero when it is first seen.
  void apply(const Tensors& gradients, const Variables& variables) const;

  /// Spares these variables, and those whose own name, such as "bias" in "dense/bias", contains
  /// one of `names`. Call it before the first step. As in Keras, it is not saved with the model.
  void exclude_from_weight_decay(const Variables& variables,
                                 const std::vector<std::string>& names = {}) const;

  /// The rate of the next step.
  double learning_rate() const;
  /// Compiled steps use the new rate from their next call, without being traced again.
  /// Throws if the rate is a schedule.
  void set_learning_rate(double rate) const;
  /// The number of steps taken. A call that only accumulates is none.
  std::int64_t iterations() const;
  /// The state in Keras's order: the count of calls, the learning rate unless it is a schedule, any
  /// accumulated gradients, then the slots.
  Variables variables() const;

 protected:
  explicit Optimizer(std::shared_ptr<OptimizerImpl> impl);

 private:
  friend class OptimizerImpl;
  std::shared_ptr<OptimizerImpl> impl_;
};

struct SGDOptions {
  LearningRate learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
  double clipnorm = 0;
  double clipvalue = 0;
  double global_clipnorm = 0;
  std::int64_t gradient_accumulation_steps = 0;
};
struct SGD : Optimizer {
  explicit SGD(const SGDOptions& options = {});
};

struct AdamOptions {
  LearningRate learning_rate = 0.001;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;  ///< Added to the root of the uncorrected second moment.
  bool amsgrad = false;
  double weight_decay = 0;
  double clipnorm = 0;
  double clipvalue = 0;
  double global_clipnorm = 0;
  std::int64_t gradient_accumulation_steps = 0;
};
struct Adam : Optimizer {
  explicit Adam(const AdamOptions& options = {});
};

struct AdamWOptions {
  LearningRate learning_rate = 0.001;
  double weight_decay = 0.004;  ///< Of biases too, unless they are excluded.
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
  double clipnorm = 0;
  double clipvalue = 0;
  double global_clipnorm = 0;
  std::int64_t gradient_accumulation_steps = 0;
};
struct AdamW : Optimizer {
  explicit AdamW(const AdamWOptions& options = {});
};

struct RMSpropOptions {
  LearningRate learning_rate = 0.001;
  double rho = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;  ///< Added inside the root.
  bool centered = false;  ///< Divides by the gradient's deviation, not by its size.
  double weight_decay = 0;
  double clipnorm = 0;
  double clipvalue = 0;
  double global_clipnorm = 0;
  std::int64_t gradient_accumulation_steps = 0;
};
struct RMSprop : Optimizer {
  explicit RMSprop(const RMSpropOptions& options = {});
};

}  // namespace surefit
