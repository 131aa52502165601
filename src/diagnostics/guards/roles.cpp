#include "diagnostics/guards/roles.h"
#include "fused/attention.h"
#include "fused/recurrent_kernels.h"
#include "io/input_layout.h"
#include "io/stream.h"
#include "ops/convolution.h"
#include "ops/records.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>

namespace surefit::guards {
namespace {

/// Empty if the array reaches no layer.
std::optional<InputRole> follow_to_layers(const GraphAnalysis& step, std::size_t array) {
  const Graph& graph = step.graph();
  const bool is_sequence = graph.type(graph.arguments[array]).shape.size() == 3;
  std::vector<bool> reached(graph.values.size());
  std::vector<bool> unweighted(graph.values.size());  // No product lies on the way there.
  reached[graph.arguments[array]] = unweighted[graph.arguments[array]] = true;
  InputRole role{array, InputRole::Use::Amounts, false};
  bool is_input = false;
  for (const Node& node : graph.nodes) {
    if (node.site != nullptr && !is_in(node, Site::Part::Layer)) continue;
    if (std::ranges::none_of(node.inputs, [&](ValueId x) { return reached[x]; })) continue;
    const bool direct = std::ranges::any_of(node.inputs, [&](ValueId x) { return unweighted[x]; });
    is_input |= node.site != nullptr || is_matmul(&node);
    role.series |= is_sequence && is_one_of(&node, {&kRecurrence, &kConv, &kAttention});
    const bool looks_up = is_one_of(&node, {&kGather}) && unweighted[node.inputs[1]];
    const bool encodes =
        direct && is_one_of(&node, {&kEqual}) && !is_floating(graph.type(node.inputs[0]).dtype);
    if (looks_up || encodes) role.use = InputRole::Use::Ids;
    for (const ValueId output : node.outputs) {
      reached[output] = true;
      unweighted[output] = direct && !is_matmul(&node);
    }
  }
  return is_input ? std::optional(role) : std::nullopt;
}

/// Whether each row repeats the one before it, moved along by some places.
bool has_sliding_windows(const DataArray& array, const Rows& rows) {
  constexpr std::int64_t kWidest = 4096;
  constexpr std::int64_t kRows = 8;
  const std::int64_t width = row_width(array);
  if (width < 2 || width > kWidest || rows.count < kRows) return false;
  const Excerpt head(array, leading_rows(rows, kRows));
  for (std::int64_t shift = 1; shift <= width / 2; ++shift) {
    bool slides = true;
    std::set<double> seen;  // Blank borders and flags are equal by chance.
    for (std::int64_t i = 1; slides && i < kRows; ++i) {
      slides = std::ranges::equal(head.row(i - 1).subspan(shift), head.row(i).first(width - shift));
      if (slides) seen.insert(head.at(i, 0));
    }
    if (slides && seen.size() > 2) return true;
  }
  return false;
}

/// Whether a later row has each row's label as an input, as when one step predicts the next.
bool labels_come_back(const DataArray& inputs, const Tensor& labels, const Rows& rows) {
  constexpr std::int64_t kWidest = 256;
  constexpr std::int64_t kRows = 8;
  if (row_width(labels) != 1 || row_width(inputs) > kWidest || rows.count < kRows) return false;
  const Excerpt x(inputs, leading_rows(rows, kRows));
  const std::vector<double> y = Excerpt(labels, leading_rows(rows, kRows - 1)).column(0);
  if (std::set(y.begin(), y.end()).size() < kRows / 2) return false;
  for (std::int64_t column = 0; column < x.columns(); ++column) {
    if (std::ranges::equal(y, std::span<const double>(x.column(column)).subspan(1))) return true;
  }
  return false;
}

void add_labels(const GraphAnalysis& step, Roles& roles) {
  const auto add = [&](std::optional<std::size_t> array, LabelRole::Use use, std::int64_t units) {
    if (array && std::ranges::count(roles.labels, *array, &LabelRole::array) == 0)
      roles.labels.push_back({*array, use, units});
  };
  for (const Objective& loss : step.objectives()) {
    const bool squashed = is_one_of(loss.output, {&kSoftmax, &kSigmoid});
    add(loss.labels,
        loss.kind != Notes::Kind::Regression ? LabelRole::Use::Classes
        : squashed                           ? LabelRole::Use::Unknown
                                             : LabelRole::Use::Amounts,
        loss.width);
  }
  for (const Notes::Term& term : step.notes().terms) {
    const Shape& shape = step.graph().type(term.predictions).shape;
    add(step.array_behind(term.labels), LabelRole::Use::Unknown,
        shape.size() > 1 ? shape.back() : 1);
  }
}

Indices numbered_classes(const Excerpt& labels, const LabelRole& role) {
  constexpr std::size_t kFewValues = 20;
  constexpr double kLargest = 1e9;
  Indices classes;
  for (std::int64_t i = 0; i < labels.rows(); ++i) {
    const double label = labels.at(i, 0);
    if (!(std::abs(label) < kLargest) || label != std::floor(label)) return {};
    classes.push_back(static_cast<std::int64_t>(label));
  }
  if (classes.empty() || role.use == LabelRole::Use::Classes) return classes;
  // Numbers past the last unit name no output: they are identities, as for a triplet loss.
  if (role.use == LabelRole::Use::Unknown && role.units > 1)
    return std::ranges::max(classes) < role.units ? classes : Indices();
  const std::size_t distinct = std::set(classes.begin(), classes.end()).size();
  const bool repeat = role.units == 0 && distinct * 2 <= classes.size();
  return distinct <= kFewValues || repeat ? classes : Indices();
}

}  // namespace

bool Roles::has_series() const { return std::ranges::any_of(inputs, &InputRole::series); }

Roles roles_of(const GraphAnalysis* step, const Rows& training) {
  Roles roles;
  std::vector<std::size_t> others;
  for (std::size_t i = 0; i < training.arrays.size(); ++i) {
    if (row_width(training.arrays[i]) == 0) continue;
    std::optional<InputRole> input;
    if (step != nullptr) {
      input = follow_to_layers(*step, i);
    } else if (i == 0) {
      input = InputRole{0, InputRole::Use::Unknown, training.arrays[0].rank() == 3};
    }
    input ? roles.inputs.push_back(*input) : others.push_back(i);
  }
  if (step != nullptr) add_labels(*step, roles);
  const bool noted = step != nullptr && step->notes().weighted;
  if (roles.labels.empty() && others.size() == 1 && !noted) roles.labels.push_back({others[0]});
  for (InputRole& input : roles.inputs) {
    const DataArray array(training, input.array);
    input.slides = has_sliding_windows(array, training) ||
                   std::ranges::any_of(roles.labels, [&](const LabelRole& labels) {
                     return labels_come_back(array, training.arrays[labels.array], training);
                   });
    input.series = input.series || input.slides;
  }
  return roles;
}

std::string Roles::name_of_columns(const Indices& places) const {
  std::vector<std::string> names;
  const bool is_named = encoding && !encoding->label.empty();
  for (const InputPart& part : is_named ? input_layout(*encoding) : std::vector<InputPart>()) {
    const auto is_in_part = [&](std::int64_t i) {
      return i >= part.start && i < part.start + part.width;
    };
    if (std::ranges::any_of(places, is_in_part))
      names.push_back(fmt::format("\"{}\"", printable(encoding->columns[part.column].name)));
  }
  if (!names.empty())
    return fmt::format("column{} {}", names.size() > 1 ? "s" : "", fmt::join(names, ", "));
  return fmt::format("column{} {} (counted from 0)", places.size() > 1 ? "s" : "",
                     fmt::join(places, ", "));
}

std::string Roles::name_of_class(std::int64_t number) const {
  if (!encoding || number >= std::ssize(encoding->classes)) return fmt::format("class {}", number);
  return fmt::format("class \"{}\"", printable(encoding->classes[number]));
}

std::string name_of_input(std::size_t array) {
  return array == 0 ? "the input" : fmt::format("array {} of the data", array);
}

Indices row_classes(const Tensor& labels, std::span<const std::int64_t> rows,
                    const LabelRole& role) {
  const std::int64_t width = row_width(labels);
  if (width == 0 || (width > 1 && labels.rank() != 2)) return {};
  const Excerpt values(labels, rows);
  if (width == 1) return numbered_classes(values, role);
  if (role.units != 0 && role.units != width) return {};
  Indices classes;
  for (std::int64_t i = 0; i < values.rows(); ++i) {
    const std::span<const double> row = values.row(i);
    const auto top = std::ranges::max_element(row);
    const bool marks_one =
        *top == 1 && std::ranges::count_if(row, [](double y) { return y > 0; }) == 1;
    const bool smoothed = *top > 0.5 && std::ranges::min(row) >= 0 &&
                          std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 1e-3;
    if (!marks_one && !smoothed) return {};
    classes.push_back(top - row.begin());
  }
  return classes;
}

}  // namespace surefit::guards
