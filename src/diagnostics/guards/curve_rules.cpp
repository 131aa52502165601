#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "diagnostics/guards/rules.h"

namespace surefit::guards {

namespace {

const Epoch& middle_of(const std::vector<Epoch>& epochs) { return epochs[(epochs.size() - 1) / 2]; }

/// Whether neither the loss nor the accuracy shows any skill.
bool guesses(const Epoch& epoch, const Baseline& baseline) {
  const bool has_accuracy = epoch.accuracy && baseline.accuracy;
  if (!baseline.loss) return has_accuracy && *epoch.accuracy < baseline.chance + 0.05;
  if (epoch.loss < 0.98 * *baseline.loss) return false;
  if (has_accuracy) return *epoch.accuracy < *baseline.accuracy + 0.08;
  return baseline.exact || epoch.loss < 1.15 * *baseline.loss;
}

std::string against_guessing(const Epoch& epoch, const Baseline& baseline) {
  if (baseline.loss)
    return fmt::format("a model that ignores its input scores {:.4g}", *baseline.loss);
  return fmt::format("the accuracy of {:.0f}% is that of guessing",
                     100 * epoch.accuracy.value_or(0));
}

Findings judge_rate(const Course& course) {
  constexpr double kHighRate = 0.05;
  constexpr std::int64_t kStepsOfOneEpoch = 150;
  const Baseline& baseline = course.baseline;
  const Epoch& last = course.epochs.back();
  const Epoch& best = *std::ranges::min_element(course.epochs, {}, &Epoch::loss);
  const bool is_known = baseline.loss && (baseline.exact || (last.accuracy && baseline.accuracy));
  // No model starts with a loss like that, so the first steps have thrown it there.
  const double wild =
      std::max(20 * baseline.loss.value_or(0), 100 * std::pow(baseline.largest_target, 2));
  const bool exploded = is_known && baseline.exact && course.epochs[0].loss > wild &&
                        last.loss > 0.4 * *baseline.loss;
  if (is_known && !exploded && !guesses(last, baseline)) return {};
  // Weights also grow on their way to large targets, but then the loss keeps falling. And the mean
  // of a first epoch says little about its end.
  const bool falls = &best == &last && last.loss < 0.9 * middle_of(course.epochs).loss;
  if (!exploded && !baseline.accuracy && (falls || course.epochs.size() < 3)) return {};
  if (!exploded && course.epochs.size() == 1 && (course.steps < kStepsOfOneEpoch || !last.accuracy))
    return {};

  std::optional<double> rate = course.first_rate;
  if (rate) rate = std::max(*rate, course.rate().value_or(0));
  const std::string fix = rate ? fmt::format("lower the learning rate from {:.3g} to about {:.3g}",
                                             *rate, std::min(*rate / 10, 0.01))
                               : "lower the learning rate 10 or 100 times";
  if (is_known && guesses(last, baseline) && best.loss < 0.7 * *baseline.loss) {
    return {{"learning-rate-too-high", Severity::Warning,
             fmt::format("training collapsed: the loss was {:.4g} in epoch {} but {:.4g} in epoch "
                         "{}, and {}",
                         best.loss, best.number, last.loss, last.number,
                         against_guessing(last, baseline)),
             fix}};
  }
  if (rate && *rate < kHighRate) return {};
  const double inflation = course.inflation();
  if (inflation < (rate ? 4 : 8)) return {};
  const bool guessing = exploded || guesses(last, baseline);
  if (!guessing && !course.predicts_one_thing()) return {};
  return {
      {"learning-rate-too-high", Severity::Warning,
       fmt::format("training collapsed: some weights have grown {:.0f} times, the loss is {:.4g} "
                   "in epoch {}, and {}",
                   inflation, last.loss, last.number,
                   guessing ? against_guessing(last, baseline)
                            : "the model gives every row the same answer"),
       fix}};
}

}  // namespace

// A flat curve alone proves nothing, since a converged run has one. It must also be at the level of
// a model that ignores its input.
Findings judge_learning(const Course& course) {
  constexpr std::int64_t kStepsToBeatGuessing = 100;
  constexpr std::int64_t kStepsToSettle = 300;
  const Baseline& baseline = course.baseline;
  const Epoch& middle = middle_of(course.epochs);
  const Epoch& last = course.epochs.back();
  Findings found = judge_rate(course);
  if (course.epochs.size() < 3 || !guesses(last, baseline)) return found;

  const std::string evidence =
      fmt::format("the loss was {:.4g} in epoch {} and {:.4g} in epoch {}, and {}", middle.loss,
                  middle.number, last.loss, last.number, against_guessing(last, baseline));
  const double excess = last.loss - baseline.loss.value_or(last.loss);
  const bool worse = baseline.exact && excess > 0.15 * baseline.loss.value_or(0);
  // A long run may still be settling on the level of guessing from above.
  const double least_fall = course.steps >= kStepsToSettle ? 0.02 : 0.01;
  const bool flat = middle.loss - last.loss < least_fall * std::abs(middle.loss);
  if (flat && (!worse || baseline.accuracy)) {
    found.push_back({"not-learning", Severity::Warning, evidence,
                     "check that the labels belong to their rows, and try a learning rate 10 times "
                     "lower or higher"});
  }
  // A run that is merely short would catch up, at its present pace, within a few times its length.
  const bool far = excess > 6 * (middle.loss - last.loss) && course.steps >= kStepsToBeatGuessing;
  if (worse && (flat || far)) {
    found.push_back({"worse-than-guessing", Severity::Warning, evidence,
                     baseline.largest_target > 50
                         ? fmt::format("the targets reach {:.4g}: standardise them, or end the "
                                       "model with a Rescaling to their range",
                                       baseline.largest_target)
                         : "try a learning rate 10 times higher or lower, and check that the last "
                           "activation can reach the labels"});
  }
  return found;
}

Findings judge_transfer(const Course& course, const Baseline& validation,
                        const std::function<std::optional<double>()>& accuracy) {
  constexpr std::int64_t kFewestRows = 50;
  const std::vector<Epoch>& epochs = course.epochs;
  const Baseline& training = course.baseline;
  const Epoch& last = epochs.back();
  if (!training.loss || !validation.loss || !training.exact || validation.rows < kFewestRows ||
      !last.validation_loss || last.loss > 0.9 * *training.loss ||
      !(*last.validation_loss > 1.1 * *validation.loss)) {
    return {};
  }
  const auto shows_skill = [&](const Epoch& epoch) {
    return epoch.validation_loss && *epoch.validation_loss < 0.97 * *validation.loss;
  };
  if (std::ranges::any_of(epochs, shows_skill)) return {};
  if (validation.accuracy) {
    // A model that was overconfident from the start has a high loss, and may still be right.
    const std::optional<double> measured = accuracy();
    const double margin = std::max(0.08, 1 / std::sqrt(static_cast<double>(validation.rows)));
    const double guessed = *validation.accuracy;
    if (measured ? *measured > guessed + margin : epochs[0].loss < *training.loss / 2) return {};
    if (measured && guessed > 0.8 && *measured > guessed - margin) return {};
  }
  return {
      {"worse-than-guessing", Severity::Warning,
       fmt::format("the training loss is {:.4g} but the validation loss {:.4g}, and in no epoch "
                   "did it beat the {:.4g} of a model that ignores its input",
                   last.loss, *last.validation_loss, *validation.loss),
       "check that the labels belong to their rows, and that validation numbers the classes and "
       "columns as training does; if so, the model needs more data or better inputs"}};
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
           "use EarlyStopping with restore_best_weights (in the command, --early-stopping), or add "
           "dropout, weight decay or data"}};
}

}  // namespace surefit::guards
