// Whether the validation labels are like the training labels.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "diagnostics/guards/rules.h"

namespace surefit::guards {
namespace {

constexpr const char* kShuffleFirst =
    "shuffle the rows before they are split: validation_split takes the last; the command does so "
    "with --random-split";

Indices label_rows(const Rows& rows, const Tensor& labels) {
  constexpr std::int64_t kMostValues = 1 << 19;
  constexpr std::int64_t kMostRows = 4096;
  return spread_rows({{labels}, rows.first, rows.count},
                     std::clamp<std::int64_t>(kMostValues / row_width(labels), 1, kMostRows));
}

/// The classes' shares on each side of a split.
struct ClassShares {
  /// The first `trained` of `classes` are the training rows. Classes go from 0 to below `count`.
  ClassShares(const Indices& classes, std::size_t trained, std::size_t count)
      : training(count), validation(count) {
    for (std::size_t i = 0; i < classes.size(); ++i)
      ++(i < trained ? training : validation)[classes[i]];
    for (double& share : training) share /= static_cast<double>(trained);
    for (double& share : validation) share /= static_cast<double>(classes.size() - trained);
  }

  /// The share of the rows that would have to change class for the sides to be alike.
  double distance() const {
    double total = 0;
    for (std::size_t i = 0; i < training.size(); ++i)
      total += std::abs(training[i] - validation[i]) / 2;
    return total;
  }

  std::vector<double> training;
  std::vector<double> validation;
};

/// A distance that random splits of the same rows stay well below, however many classes there are.
double tolerated_distance(Indices classes, std::size_t trained, std::size_t count) {
  constexpr int kSplits = 24;
  constexpr double kTolerated = 0.25;
  std::minstd_rand random;
  double mean = 0;
  double squares = 0;
  for (int split = 0; split < kSplits; ++split) {
    for (std::size_t i = classes.size(); i > 1; --i)
      std::swap(classes[i - 1], classes[random() % i]);
    const double distance = ClassShares(classes, trained, count).distance();
    mean += distance / kSplits;
    squares += distance * distance / kSplits;
  }
  return mean + kTolerated * (1 - mean) + 3 * std::sqrt(std::max(squares - mean * mean, 0.0));
}

Findings judge_classes(Indices classes, const Indices& held) {
  const std::size_t trained = classes.size();
  classes.insert(classes.end(), held.begin(), held.end());
  Indices names = classes;
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (std::int64_t& number : classes)
    number = std::ranges::lower_bound(names, number) - names.begin();
  const ClassShares shares(classes, trained, names.size());
  const double distance = shares.distance();
  if (distance < 0.1) return {};

  // Training rows may be balanced on purpose, while validation keeps the natural shares.
  const auto [rarest, commonest] = std::ranges::minmax(shares.training);
  const auto absent = static_cast<std::size_t>(std::ranges::count(shares.validation, 0.0));
  if (commonest < 1.15 * rarest && absent == 0) return {};
  const bool has_one_class =
      absent + 1 == names.size() && std::pow(1 - distance, static_cast<double>(held.size())) < 1e-5;
  if (!has_one_class &&
      (distance < 0.25 || distance < tolerated_distance(classes, trained, names.size()))) {
    return {};
  }
  std::size_t worst = 0;
  double unseen = 0;
  const auto excess = [&](std::size_t i) { return shares.validation[i] - shares.training[i]; };
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (excess(i) > excess(worst)) worst = i;
    if (shares.training[i] == 0) unseen += shares.validation[i];
  }
  const std::string evidence =
      unseen > 2 * shares.validation[worst]
          ? fmt::format(
                "{:.0f}% of the validation rows are of classes, such as {}, that were not "
                "seen in training",
                100 * unseen, names[worst])
          : fmt::format(
                "class {} has {:.0f}% of the validation rows but {:.0f}% of the training "
                "rows",
                names[worst], 100 * shares.validation[worst], 100 * shares.training[worst]);
  return {{"skewed-validation-split", Severity::Warning,
           evidence + ", so validation measures another task", kShuffleFirst}};
}

/// Finds validation targets that lie to one side of the training targets.
Findings judge_amounts(std::vector<double> trained, const std::vector<double>& held,
                       bool only_sorted) {
  constexpr std::size_t kFewestRows = 10;
  const auto is_finite = [](double y) { return std::isfinite(y); };
  if (std::min(trained.size(), held.size()) < kFewestRows ||
      !std::ranges::all_of(trained, is_finite) || !std::ranges::all_of(held, is_finite)) {
    return {};
  }
  const bool sorted =
      std::ranges::is_sorted(trained) || std::ranges::is_sorted(trained, std::greater());
  if (only_sorted && !sorted) return {};
  std::ranges::sort(trained);
  double above = 0;  // How often a validation target is above a training target.
  for (const double y : held) {
    const auto [low, high] = std::equal_range(trained.begin(), trained.end(), y);
    above += static_cast<double>((low - trained.begin()) + (high - trained.begin())) / 2;
  }
  above /= static_cast<double>(trained.size() * held.size());
  if (std::abs(above - 0.5) < (sorted ? 0.4 : 0.48)) return {};
  const auto [low, high] = std::ranges::minmax(held);
  return {{"skewed-validation-split", Severity::Warning,
           fmt::format("the validation targets run from {:.4g} to {:.4g} but the training targets "
                       "from {:.4g} to {:.4g}, so validation measures another task",
                       low, high, trained.front(), trained.back()),
           kShuffleFirst}};
}

}  // namespace

Findings judge_split(const Roles& roles, const Rows& training, const Rows& validation,
                     bool only_sorted) {
  constexpr std::int64_t kMostTargets = 8;
  for (const LabelRole& role : roles.labels) {
    if (role.array >= std::min(training.arrays.size(), validation.arrays.size())) continue;
    const Tensor& ours = training.arrays[role.array];
    const Tensor& theirs = validation.arrays[role.array];
    if (row_width(ours) == 0 || row_width(ours) != row_width(theirs)) continue;
    // The end of a series is the right part to validate on, and may lie at another level.
    const bool has_classes = role.use == LabelRole::Use::Classes;
    if (!has_classes && std::ranges::any_of(roles.inputs, &InputRole::slides)) continue;
    const bool may_drift = roles.has_series() && role.use == LabelRole::Use::Amounts;
    const Indices our_rows = label_rows(training, ours);
    const Indices their_rows = label_rows(validation, theirs);
    const Indices trained = may_drift ? Indices() : row_classes(ours, our_rows, role);
    const Indices held = trained.empty() ? Indices() : row_classes(theirs, their_rows, role);
    const std::int64_t width = row_width(ours);
    Findings found;
    if (!held.empty()) {
      found = judge_classes(trained, held);
    } else if (!has_classes && width <= kMostTargets &&
               (role.use == LabelRole::Use::Amounts || role.units <= 1)) {
      const Excerpt before(ours, our_rows);
      const Excerpt after(theirs, their_rows);
      for (std::int64_t i = 0; i < width && found.empty(); ++i)
        found = judge_amounts(before.column(i), after.column(i),
                              only_sorted || roles.has_series() || width > 1);
    }
    if (!found.empty()) return found;
  }
  return {};
}

}  // namespace surefit::guards
