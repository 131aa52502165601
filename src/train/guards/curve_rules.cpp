#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "train/guards/rules.h"

namespace surefit::guards {

// A flat curve alone proves nothing, since a converged run has one. It must also be at the level of
// a model that ignores its input.
Findings judge_learning(const std::vector<Epoch>& epochs, const Baseline& baseline) {
  if (epochs.size() < 3 || !(baseline.loss > 0)) return {};
  const Epoch& middle = epochs[(epochs.size() - 1) / 2];
  const Epoch& last = epochs.back();
  const bool flat = last.loss > 0.99 * middle.loss;
  const bool guesses = last.accuracy && baseline.accuracy
                           ? *last.accuracy < *baseline.accuracy + 0.05
                           : last.loss < 1.15 * baseline.loss;
  if (!flat || !guesses || last.loss < 0.98 * baseline.loss) return {};
  return {{"not-learning", Severity::Warning,
           fmt::format("the loss was {:.4g} in epoch {} and {:.4g} in epoch {}, and a model that "
                       "ignores its input scores {:.4g}",
                       middle.loss, middle.number, last.loss, last.number, baseline.loss),
           "check that the labels belong to their rows, and try a learning rate 10 times lower "
           "or higher"}};
}

Findings judge_fit(const std::vector<Epoch>& epochs) {
  std::vector<Epoch> validated;
  std::ranges::copy_if(epochs, std::back_inserter(validated), [](const Epoch& epoch) {
    return epoch.validation_loss && std::isfinite(*epoch.validation_loss);
  });
  const auto held_out = [](const Epoch& epoch) { return epoch.validation_loss.value_or(0); };
  const auto best = std::ranges::min_element(validated, {}, held_out);
  if (validated.end() - best < 3) return {};
  const Epoch& last = validated.back();
  const double rise = std::min(held_out(last), held_out(validated.end()[-2])) - held_out(*best);
  if (rise <= 0.1 * std::abs(held_out(*best)) || last.loss > 0.95 * best->loss ||
      held_out(last) < last.loss) {
    return {};
  }
  return {{"overfitting", Severity::Info,
           fmt::format("the validation loss rose from {:.4g} in epoch {} to {:.4g} in epoch {}, "
                       "while the training loss fell from {:.4g} to {:.4g}",
                       held_out(*best), best->number, held_out(last), last.number, best->loss,
                       last.loss),
           "use EarlyStopping with restore_best_weights, or add dropout, weight decay or data"}};
}

}  // namespace surefit::guards
