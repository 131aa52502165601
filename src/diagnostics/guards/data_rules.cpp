#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "data/label_values.h"
#include "diagnostics/guards/rules.h"
#include "ops/records.h"

namespace surefit::guards {
namespace {

using Kind = Notes::Kind;

/// Undefined if the sample has none.
Tensor labels_in(const DataSample& data, const Objective& loss) {
  if (!loss.labels || *loss.labels >= data.arrays.size()) return {};
  return data.arrays[*loss.labels].values;
}

/// Each row's class. Empty unless every row has exactly one, which leaves out soft labels,
/// multi-label targets and sequences.
std::vector<std::int64_t> classes_in(const DataSample& data, const Objective& loss) {
  const Tensor labels = labels_in(data, loss);
  if (!labels.defined() || loss.kind == Kind::Regression) return {};
  const std::int64_t width = loss.kind == Kind::Categorical ? loss.width : 1;
  if (labels.size() != labels.dim(0) * width) return {};
  const auto limit = static_cast<double>(std::max<std::int64_t>(loss.width, 2));
  const std::vector<double> numbers = numbers_of(labels);
  std::vector<std::int64_t> classes;
  for (auto row = numbers.begin(); row != numbers.end(); row += width) {
    if (width == 1) {
      if (!(*row >= 0 && *row < limit && *row == std::floor(*row))) return {};
      classes.push_back(static_cast<std::int64_t>(*row));
    } else {
      const auto hot = std::find(row, row + width, 1.0);
      if (hot == row + width || std::count(row, row + width, 0.0) != width - 1) return {};
      classes.push_back(hot - row);
    }
  }
  return classes;
}

std::vector<double> shares_of(std::span<const std::int64_t> classes, const Objective& loss) {
  std::vector<double> shares(std::max<std::int64_t>(loss.width, 2));
  for (const std::int64_t number : classes) ++shares[number];
  for (double& share : shares) share /= static_cast<double>(classes.size());
  return shares;
}

/// Whether the step tests the array for NaN or infinity, as it does to mask missing values.
bool expects_gaps(const GraphAnalysis& step, std::size_t array) {
  return std::ranges::any_of(step.graph().nodes, [&](const Node& node) {
    if (!is_one_of(&node, {&kEqual, &kNotEqual, &kLess, &kLessEqual})) return false;
    const ValueId tested = node.inputs[0];
    const Node* before = step.graph().producer(tested);
    if (is_one_of(before, {&kAbs})) return step.array_behind(before->inputs[0]) == array;
    return tested == node.inputs[1] && step.array_behind(tested) == array;
  });
}

void find_non_finite(const GraphAnalysis& step, const DataSample& data, Findings& found) {
  for (std::size_t i = 0; i < data.arrays.size(); ++i) {
    const auto& [values, rows] = data.arrays[i];
    const auto position = values.defined() ? first_non_finite(values) : std::nullopt;
    if (!position || expects_gaps(step, i)) continue;
    const std::int64_t row = rows[*position / (values.size() / values.dim(0))];
    found.push_back(non_finite_input(fmt::format("row {} of {}", row, step.name_of_array(i)),
                                     name_of_element(values, *position)));
  }
}

/// The first layer that multiplies the array by its weights at the scale that it came in.
const Site* takes_raw(const GraphAnalysis& step, std::size_t array) {
  const Graph& graph = step.graph();
  std::vector<bool> raw(graph.values.size());
  raw[graph.arguments[array]] = true;
  for (const Node& node : graph.nodes) {
    if (node.site != nullptr && !is_in(node, Site::Part::Layer)) continue;
    if (std::ranges::none_of(node.inputs, [&](ValueId x) { return raw[x]; })) continue;
    if (is_matmul(&node) && step.depends_on_weights(node.outputs[0])) return node.site;
    raw[node.outputs[0]] = (node.site != nullptr && node.site->kind.ends_with("Dropout")) ||
                           is_one_of(&node, {&kCast, &kReshape, &kTranspose, &kSlice, &kPad,
                                             &kConcatenate, &kIm2col, &kMaxPool});
  }
  return nullptr;
}

void find_unscaled(const GraphAnalysis& step, const DataSample& data, Findings& found) {
  constexpr double kLargest = 100;
  constexpr double kTypical = 10;
  const Graph& graph = step.graph();
  for (std::size_t i = 0; i < data.arrays.size(); ++i) {
    // A slice may leave the large columns, such as ids, to other layers.
    const auto slices_it = [&](const Node& node) {
      return is_one_of(&node, {&kSlice}) && step.array_behind(node.inputs[0]) == i;
    };
    if (!data.arrays[i].values.defined() || std::ranges::any_of(graph.nodes, slices_it)) continue;
    const Site* layer = takes_raw(step, i);
    if (layer == nullptr) continue;
    const Summary values = summarize(data.arrays[i].values);
    if (values.largest() < kLargest || values.rms < kTypical) continue;
    found.push_back({"unscaled-input", Severity::Warning,
                     fmt::format("{} has values from {:g} to {:g}, which reach {} unscaled",
                                 step.name_of_array(i), values.low, values.high, to_string(layer)),
                     values.low >= 0 && values.high <= 255
                         ? "begin the model with Rescaling(1.0 / 255), or with an adapted "
                           "Normalization, as the command does with --standardize"
                         : "begin the model with an adapted Normalization, as the command does "
                           "with --standardize"});
  }
}

void find_unreachable_labels(const Objective& loss, const Tensor& labels, Findings& found) {
  constexpr double kMargin = 0.05;
  const bool binary = loss.kind == Kind::Binary;
  const bool is_tanh = !binary && is_one_of(loss.output, {&kTanh});
  if (!binary && !is_tanh && !is_one_of(loss.output, {&kSoftmax, &kSigmoid})) return;
  const double low = is_tanh ? -1 : 0;
  const auto outside = std::ranges::count_if(
      numbers_of(labels), [&](double y) { return y < low - kMargin || y > 1 + kMargin; });
  // Noise may carry a few targets of a regression past the range.
  if (outside <= (binary ? 0 : labels.size() / 10)) return;
  const Summary range = summarize(labels);
  found.push_back(
      {"loss-mismatch", Severity::Warning,
       fmt::format("the labels run from {:g} to {:g}, but {} from {:g} to 1", range.low, range.high,
                   binary ? to_string(loss.site) + " takes labels"
                          : fmt::format("the {} of {} gives values", loss.output->op->name,
                                        to_string(loss.output->site)),
                   low),
       range.low == 0 && range.high == 255 ? "divide the labels by 255"
       : binary && range.low == -1 && range.high == 1
           ? "give the two classes the labels 0 and 1, or scale amounts to that range"
           : "for class numbers use sparse_categorical_crossentropy, with a unit for each class; "
             "for "
             "amounts use mean_squared_error, with no last activation"});
}

void find_negative_targets(const Objective& loss, const Tensor& labels, Findings& found) {
  if (!is_one_of(loss.output, {&kRelu, &kSoftplus, &kExp})) return;
  const Summary range = summarize(labels);
  const auto below =
      std::ranges::count_if(numbers_of(labels), [&](double y) { return y < -0.25 * range.rms; });
  if (below <= labels.size() / 10) return;
  found.push_back(
      {"loss-mismatch", Severity::Warning,
       fmt::format("the labels run from {:g} to {:g}, but the {} of {} gives no value "
                   "below 0",
                   range.low, range.high, loss.output->op->name, to_string(loss.output->site)),
       "remove the last activation"});
}

void find_multi_label(const Objective& loss, const Tensor& labels, Findings& found) {
  const bool exclusive = loss.kind == Kind::Categorical || is_one_of(loss.output, {&kSoftmax});
  if (!exclusive || loss.width < 2 || labels.shape().back() != loss.width) return;
  const std::vector<double> numbers = numbers_of(labels);
  const std::int64_t rows = labels.size() / loss.width;
  std::int64_t several = 0;
  for (auto row = numbers.begin(); row != numbers.end(); row += loss.width) {
    several += std::count(row, row + loss.width, 1.0) > 1 ? 1 : 0;
  }
  if (several <= rows / 20) return;
  found.push_back({"loss-mismatch", Severity::Warning,
                   fmt::format("{} of {} rows of labels mark several classes, but {} is given "
                               "shares of one",
                               several, rows, to_string(loss.site)),
                   "for classes that can hold together, use a sigmoid with binary_crossentropy"});
}

void find_imbalance(const GraphAnalysis& step, const Roles& roles, const DataSample& data,
                    const Objective& loss, Findings& found) {
  constexpr std::size_t kFewestRows = 100;
  constexpr double kDominant = 0.9;
  constexpr double kRatio = 20;
  constexpr std::size_t kFewClasses = 20;  // Among more, as in a vocabulary, a long tail is normal.
  const std::vector<std::int64_t> classes = classes_in(data, loss);
  const bool focal = loss.site != nullptr && loss.site->name.find("focal") != std::string::npos;
  if (step.notes().weighted || focal || classes.size() < kFewestRows) return;
  const std::vector<double> shares = shares_of(classes, loss);
  const std::int64_t most = std::ranges::max_element(shares) - shares.begin();
  std::int64_t least = most;
  for (std::int64_t i = 0; i < std::ssize(shares); ++i) {
    if (shares[i] > 0 && shares[i] < shares[least]) least = i;
  }
  const bool tailed = shares.size() <= kFewClasses && shares[most] >= kRatio * shares[least];
  if (shares[most] < kDominant && !tailed) return;
  // A stream that is sorted by class begins with runs of one class.
  if (data.streamed && std::ranges::count(classes, least) > 0) {
    const auto middle = classes.begin() + std::ssize(classes) / 2;
    if (least == most || std::count(classes.begin(), middle, least) == 0 ||
        std::count(middle, classes.end(), least) == 0) {
      return;
    }
  }
  found.push_back(
      {"class-imbalance", Severity::Warning,
       fmt::format("{0} has {1:.1f}% of {2} training labels{3}, so always answering {0} is "
                   "{1:.1f}% accurate",
                   roles.name_of_class(most), 100 * shares[most], classes.size(),
                   least == most ? ""
                                 : fmt::format(" and {} has {:.2g}%", roles.name_of_class(least),
                                               100 * shares[least])),
       "give class_weight or resample, and judge by precision and recall; in the command, "
       "--class-weight balanced --metrics precision,recall"});
}

}  // namespace

DataSample sample_of(const Rows& rows) {
  DataSample sample;
  for (std::size_t i = 0; i < rows.arrays.size(); ++i)
    sample.arrays.push_back(sample_of(DataArray(rows, i), rows.first, rows.count));
  return sample;
}

Finding non_finite_input(const std::string& location, const char* what) {
  return {"non-finite-input", Severity::Warning,
          fmt::format("{} has a value that is {}", location, what),
          "drop such rows, or fill in their missing values"};
}

void check_labels(const GraphAnalysis& step, const Tensors& batch) {
  for (const Objective& loss : step.objectives()) {
    if (loss.kind != Kind::Sparse || !loss.labels || !batch[*loss.labels].defined()) continue;
    check_label_values("sparse_categorical_crossentropy", batch[*loss.labels],
                       LabelRange::ClassNumbers, loss.width);
  }
}

Findings judge_data(const GraphAnalysis& step, const DataSample& training) {
  Findings found;
  if (training.arrays.size() != step.graph().arguments.size()) return found;
  find_non_finite(step, training, found);
  find_unscaled(step, training, found);
  for (const Objective& loss : step.objectives()) {
    const Tensor labels = labels_in(training, loss);
    if (!labels.defined()) continue;
    if (loss.kind == Kind::Binary || loss.kind == Kind::Regression)
      find_unreachable_labels(loss, labels, found);
    if (loss.kind == Kind::Regression) find_negative_targets(loss, labels, found);
    if (loss.kind != Kind::Sparse) find_multi_label(loss, labels, found);
  }
  return found;
}

Findings judge_balance(const GraphAnalysis& step, const Roles& roles, const DataSample& training) {
  Findings found;
  for (const Objective& loss : step.objectives())
    find_imbalance(step, roles, training, loss, found);
  return found;
}

}  // namespace surefit::guards
