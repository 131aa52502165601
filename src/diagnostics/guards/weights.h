#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "diagnostics/guards/rules.h"
#include "runtime/step.h"

namespace surefit::guards {

/// A variable's present value on the host. On the CPU it is no copy, and lasts until the next step.
Tensor peek(const Variable& variable);

/// The weights that a step changes, and what they were like at first. It is made before the first
/// step, and used while the device is idle.
class Weights {
 public:
  explicit Weights(const GraphAnalysis& step);

  /// Whether the weights are finite. One that was not finite from the start is ignored.
  bool finite();
  /// The first weight that is not finite, or an undefined variable.
  Variable spoiled() const;

  struct Growth {
    double before;
    double now;
  };
  /// How the largest trainable weight has grown. Only the first elements of each variable are read.
  Growth growth() const;

  /// The largest factor by which the root mean square of a trainable matrix has grown.
  double inflation() const;

  /// Finds the layers of which no weight has changed at all in `steps` steps. Unless it `must`
  /// judge, it gives no verdict while a warm-up may be the reason.
  std::optional<Findings> judge_movement(const GraphAnalysis& step, std::int64_t steps,
                                         bool must) const;

 private:
  struct Weight {
    Variable variable;
    const Site* layer;
    std::size_t first_hash, first_hash_of_start;
    double first_rms;
  };

  double largest() const;

  std::vector<Weight> weights_;
  double first_largest_ = 0;
  Variable counts_;  ///< On a GPU, `add_up_` counts the bad elements into this.
  std::optional<Step> add_up_;
};

}  // namespace surefit::guards
