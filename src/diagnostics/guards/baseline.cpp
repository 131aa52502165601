// What a model scores that ignores its input.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "diagnostics/guards/rules.h"

namespace surefit::guards {
namespace {

double entropy_term(double share) { return share > 0 ? -share * std::log(share) : 0; }

/// The loss of the best constant for one column of labels. Empty for a loss that has no formula
/// here.
std::optional<double> least_loss(std::string_view formula, std::vector<double> labels) {
  const auto count = static_cast<double>(labels.size());
  const auto mean_of = [&](const auto& function) {
    return std::transform_reduce(labels.begin(), labels.end(), 0.0, std::plus(), function) / count;
  };
  const double mean = mean_of([](double y) { return y; });
  if (!std::isfinite(mean)) return std::nullopt;
  if (formula == "mean_squared_error")
    return mean_of([&](double y) { return (y - mean) * (y - mean); });
  if (formula == "binary_crossentropy") return entropy_term(mean) + entropy_term(1 - mean);
  if (formula != "mean_absolute_error") return std::nullopt;
  const auto middle = labels.begin() + std::ssize(labels) / 2;
  std::nth_element(labels.begin(), middle, labels.end());
  return mean_of([median = *middle](double y) { return std::abs(y - median); });
}

}  // namespace

Baseline baseline_of(const GraphAnalysis& step, const Roles& roles, const Rows& rows) {
  constexpr std::int64_t kValuesRead = 1 << 17;
  constexpr std::int64_t kRowsRead = 1 << 13;
  constexpr std::int64_t kColumnsRead = 256;
  Baseline baseline;
  if (roles.labels.size() != 1 || roles.labels[0].array >= rows.arrays.size()) return baseline;
  const LabelRole& role = roles.labels[0];
  const Tensor& labels = rows.arrays[role.array];
  const std::int64_t width = row_width(labels);
  if (width == 0) return baseline;
  const Indices chosen = spread_rows({{labels}, rows.first, rows.count},
                                     std::clamp<std::int64_t>(kValuesRead / width, 64, kRowsRead));
  baseline.rows = rows.count;

  const Objective* loss = step.objectives().size() == 1 ? step.objectives().data() : nullptr;
  const bool has_formula =
      loss != nullptr && loss->labels && !loss->smoothed && !step.notes().weighted;
  const std::string formula = step.notes().terms.size() == 1 ? step.notes().terms[0].formula : "";
  baseline.exact = step.minimizes_one_term() && !formula.empty();
  const bool is_focal = formula.find("focal") != std::string::npos;

  const bool may_be_classes = role.use != LabelRole::Use::Amounts && labels.rank() <= 2;
  if (const Indices classes = may_be_classes ? row_classes(labels, chosen, role) : Indices();
      !classes.empty()) {
    std::map<std::int64_t, double> shares;
    for (const std::int64_t number : classes)
      shares[number] += 1 / static_cast<double>(classes.size());
    double entropy = 0;
    double most = 0;
    for (const auto& [number, share] : shares) {
      entropy += entropy_term(share);
      most = std::max(most, share);
    }
    if (shares.size() < 2) return baseline;
    baseline.accuracy = most;
    baseline.chance = 1 / static_cast<double>(shares.size());
    const bool over_classes = has_formula && loss->kind != Notes::Kind::Regression &&
                              (loss->kind != Notes::Kind::Binary || width == 1);
    if (over_classes && !is_focal) baseline.loss = entropy;
    if (over_classes) return baseline;
  }
  if (!has_formula || loss->width != (labels.rank() > 1 ? labels.dim(-1) : 1)) return baseline;
  const Excerpt values(labels, chosen, spread_columns(width, kColumnsRead));
  double total = 0;
  for (std::int64_t column = 0; column < values.columns(); ++column) {
    const std::vector<double> targets = values.column(column);
    const std::optional<double> least = least_loss(formula, targets);
    if (!least) return baseline;
    total += *least / static_cast<double>(values.columns());
    for (const double y : targets)
      baseline.largest_target = std::max(baseline.largest_target, std::abs(y));
  }
  if (total > 0) baseline.loss = total;
  return baseline;
}

}  // namespace surefit::guards
