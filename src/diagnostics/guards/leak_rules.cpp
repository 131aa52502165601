// Columns of the input that give the label away.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "diagnostics/guards/rules.h"

namespace surefit::guards {
namespace {

using Column = std::vector<double>;

constexpr std::int64_t kRowsCompared = 256;
constexpr std::int64_t kFewestCompared = 40;
constexpr std::int64_t kWidestTable = 512;

bool varies(const Column& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to()) != values.end();
}

/// Whether `x` is `y`, perhaps shifted and scaled, up to rounding.
bool is_rescaled(const Column& x, const Column& y) {
  const auto [low, high] = std::ranges::minmax_element(y);
  const double from = x[low - y.begin()];
  const double span = x[high - y.begin()] - from;
  if (!(std::abs(span) > 0)) return false;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (!(std::abs((x[i] - from) / span - (y[i] - *low) / (*high - *low)) < 1e-3)) return false;
  }
  return true;
}

/// The columns that each have one value for each class, if together they tell all classes apart.
Indices columns_naming_classes(const Excerpt& table, const Indices& classes) {
  std::map<std::int64_t, Indices> members;
  for (std::int64_t i = 0; i < table.rows(); ++i) members[classes[i]].push_back(i);
  std::size_t largest = 0;
  for (const auto& [number, rows] : members) largest = std::max(largest, rows.size());
  // With few rows outside the largest class, or few in each, a flag may fit by chance.
  if (classes.size() - largest < 8 || members.size() * 2 > classes.size()) return {};
  Indices fitting;
  for (std::int64_t column = 0; column < table.columns(); ++column) {
    std::set<double> values;
    const bool fits = std::ranges::all_of(members, [&](const auto& entry) {
      const double value = table.at(entry.second[0], column);
      const auto has_it = [&](std::int64_t row) { return table.at(row, column) == value; };
      return std::ranges::all_of(entry.second, has_it) && (values.insert(value), true);
    });
    if (fits && values.size() == members.size()) return {column};
    if (fits && values.size() > 1) fitting.push_back(column);
  }
  // Several such columns are a copy only as a one-hot code, which may lack its first column.
  std::set<Column> codes;
  for (const auto& [number, rows] : members) {
    Column code;
    for (const std::int64_t column : fitting) code.push_back(table.at(rows[0], column));
    codes.insert(code);
  }
  return codes.size() == members.size() && fitting.size() <= members.size() ? fitting : Indices();
}

/// The columns that copy the labels. A series may end in its label, but is like it everywhere.
Indices copying_columns(const Excerpt& table, const Shape& inputs, const InputRole& input,
                        const Tensor& labels, const LabelRole& role, const Indices& rows) {
  if (!input.series) {
    const Indices classes = row_classes(labels, rows, role);
    if (!classes.empty()) return columns_naming_classes(table, classes);
  }
  if (row_width(labels) != 1) return {};
  const Column y = Excerpt(labels, rows).column(0);
  if (!std::ranges::all_of(y, [](double value) { return std::isfinite(value); }) || !varies(y))
    return {};
  const std::int64_t last_step = inputs.size() == 3 ? inputs[2] : 1;
  Indices copies;
  for (std::int64_t column = 0; column < table.columns(); ++column) {
    const Column x = table.column(column);
    const bool is_last = column >= table.columns() - last_step;
    if (input.series ? is_last && x == y : is_rescaled(x, y)) copies.push_back(column);
  }
  return copies;
}

/// The correlation of each value with the next, in the given order.
double smoothness(const Column& values, const Indices& order) {
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  double squares = 0;
  double products = 0;
  for (std::size_t i = 0; i < order.size(); ++i) {
    squares += std::pow(values[order[i]] - mean, 2);
    if (i > 0) products += (values[order[i]] - mean) * (values[order[i - 1]] - mean);
  }
  return squares > 0 ? products / squares : 1;
}

/// The step between values that all differ and lie on a grid of at most `positions` places, or 0.
double grid_step(Column values, std::int64_t positions, bool all_rows) {
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) return 0;
  std::ranges::sort(values);
  Column gaps(values.size());
  std::adjacent_difference(values.begin(), values.end(), gaps.begin());
  gaps.erase(gaps.begin());
  const double least = std::ranges::min(gaps);
  const bool whole = std::ranges::all_of(values, [](double x) { return x == std::floor(x); });
  const double step = whole ? 1 : least;
  if (least == 0 || values.back() - values.front() > step * static_cast<double>(positions))
    return 0;
  const auto on_grid = [&](double gap) { return std::abs(std::remainder(gap / step, 1)) < 0.1; };
  return !all_rows || std::ranges::all_of(gaps, on_grid) ? step : 0;
}

/// Whether the other columns, or an amount that is predicted, follow the column as they would
/// follow time, or the x of a curve.
bool is_an_axis(const Excerpt& table, std::int64_t column, const std::vector<Column>& amounts) {
  Indices order(table.rows());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t row) { return table.at(row, column); });
  const auto follows = [&](const Column& y) {
    // An amount that never once turns back is one that the rows were sorted by.
    const auto along = [&](std::int64_t row) { return y[row]; };
    return smoothness(y, order) > 0.3 && !std::ranges::is_sorted(order, std::less(), along) &&
           !std::ranges::is_sorted(order, std::greater(), along);
  };
  if (std::ranges::any_of(amounts, follows)) return true;
  for (std::int64_t other = 0; other < table.columns(); ++other) {
    if (other != column && !(smoothness(table.column(other), order) > 0.9)) return false;
  }
  return true;
}

}  // namespace

Findings judge_label_copies(const Roles& roles, const Rows& training) {
  const Indices rows = spread_rows(training, kRowsCompared);
  if (std::ssize(rows) < kFewestCompared) return {};
  for (InputRole input : roles.inputs) {
    const DataArray inputs(training, input.array);
    const Shape shape = inputs.type().shape;
    // A row of ids is taken as a text, which is a series too.
    input.series = input.series || input.use == InputRole::Use::Ids;
    const bool is_table = shape.size() == 2 || (input.series && shape.size() == 3);
    if (!is_table || row_width(inputs) > kWidestTable) continue;
    const Excerpt table(inputs, rows);
    for (const LabelRole& role : roles.labels) {
      const Tensor& labels = training.arrays[role.array];
      if (row_width(labels) == 0 || row_width(labels) > kWidestTable) continue;
      const Indices copies = copying_columns(table, shape, input, labels, role, rows);
      if (copies.empty()) continue;
      // An input that holds nothing else is meant so: a line to fit, or labels that a layer takes.
      std::size_t varying = 0;
      for (std::int64_t i = 0; i < table.columns(); ++i) varying += varies(table.column(i)) ? 1 : 0;
      if (varying == copies.size()) continue;
      const std::string location =
          input.series ? "the last step of each window" : roles.name_of_columns(copies);
      return {
          {"label-leak", Severity::Warning,
           fmt::format("the label is copied in {} of {}, in all {} rows that were compared, so "
                       "the model need only read it off",
                       location, name_of_input(input.array), rows.size()),
           input.series
               ? "take each label from after its window"
               : "leave that out of the input; for a table, the command does so with --ignore"}};
    }
  }
  return {};
}

Findings judge_id_columns(const Roles& roles, const Rows& training) {
  constexpr std::int64_t kWidestWithIds = 128;
  constexpr std::int64_t kMostRows = 1 << 18;
  if (training.count < kFewestCompared || training.count > kMostRows) return {};
  const Indices rows = spread_rows(training, kRowsCompared / 2);
  std::vector<Column> amounts;
  for (const LabelRole& role : roles.labels) {
    const Tensor& labels = training.arrays[role.array];
    if (role.use != LabelRole::Use::Classes && row_width(labels) == 1)
      amounts.push_back(Excerpt(labels, rows).column(0));
  }
  // Rows that were split off for validation and tests leave gaps among the ids.
  const std::int64_t positions = 2 * training.count;
  for (const InputRole& input : roles.inputs) {
    const DataArray inputs(training, input.array);
    const Shape shape = inputs.type().shape;
    if (input.use != InputRole::Use::Amounts || input.series || shape.size() != 2 || shape[1] < 3 ||
        shape[1] > kWidestWithIds) {
      continue;
    }
    const Excerpt table(inputs, rows);
    for (std::int64_t column = 0; column < table.columns(); ++column) {
      const double step = grid_step(table.column(column), positions, false);
      // Among many rows, the few that were read tell a fine grid only if it is in their order.
      if (step == 0 || (step != 1 && training.count > 4096 &&
                        !is_rescaled(table.column(column), Column(rows.begin(), rows.end()))))
        continue;
      if (is_an_axis(table, column, amounts)) continue;
      const Excerpt all(inputs, leading_rows(training, training.count), Indices{column});
      if (grid_step(all.column(0), positions, true) == 0) continue;
      return {
          {"id-column", Severity::Warning,
           fmt::format("{} of {} numbers the {} rows, as an id does: a "
                       "model can learn the labels from it, but nothing that holds for new rows",
                       roles.name_of_columns({column}), name_of_input(input.array), training.count),
           "leave it out of the input; for a table, the command does so with --ignore"}};
    }
  }
  return {};
}

}  // namespace surefit::guards
