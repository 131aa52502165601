// Rows of the table for reductions, products, layout and indexing.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/shape.h"
#include "engine/op_cases.h"

namespace surefit::testing {
namespace {

using enum DType;
using enum Derivatives;
using reference::Array;
using reference::Arrays;
using reference::Values;
using Ts = const Tensors&;
using As = const Arrays&;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr DType kOtherDTypes[] = {Bool, UInt8, Int32, Int64};

/// Rounding errors grow with the root of the number of terms.
double tolerance_for(std::int64_t terms) {
  return 1e-5 * std::sqrt(static_cast<double>(terms) + 1);
}

double total(const Values& v) { return std::accumulate(v.begin(), v.end(), 0.0); }
double average(const Values& v) { return total(v) / static_cast<double>(v.size()); }
double product(const Values& v) {
  return std::accumulate(v.begin(), v.end(), 1.0, std::multiplies<>());
}
double spread(const Values& v) {
  const double centre = average(v);
  Values squares = v;
  for (double& x : squares) x = (x - centre) * (x - centre);
  return average(squares);
}
template <int Sign>
double position_of_best(const Values& v) {
  std::size_t best = 0;
  for (std::size_t i = 0; i < v.size() && !std::isnan(v[best]); ++i) {
    if (std::isnan(v[i]) || Sign * v[i] > Sign * v[best]) best = i;
  }
  return static_cast<double>(best);
}
template <int Sign>
double best(const Values& v) {
  return v[static_cast<std::size_t>(position_of_best<Sign>(v))];
}
double log_sum_exp(const Values& v) {
  const double shift = !v.empty() && std::isfinite(best<1>(v)) ? best<1>(v) : 0;
  Values powers = v;
  for (double& x : powers) x = std::exp(x - shift);
  return shift + std::log(total(powers));
}
double some(const Values& v) { return std::ranges::count(v, 0.0) < std::ssize(v) ? 1 : 0; }
double every(const Values& v) { return std::ranges::count(v, 0.0) == 0 ? 1 : 0; }

/// Rows with NaN, infinities, zeros, ties and large values.
Input hard_rows() {
  return fixed_values({8, 4},
                      {1,   kNan, 3,     kNan, -kInf, -kInf, -kInf, -kInf, 1,     kInf, 2,
                       -1,  0,    0,     0,    0,     2,     5,     5,     2,     1000, 1001,
                       999, 1000, -kInf, 0,    1,     -kInf, -1000, -1001, -1002, -1001});
}

struct Reduction {
  std::string name;
  Tensor (*run)(const Tensor&, const Axes&, bool);
  double (*fold)(const Values&);
  DType (*result)(DType);
  Derivatives derivatives = Second;
};

OpCase reduction_case(const Reduction& op, const Input& input, const Axes& axes, bool keep) {
  const std::vector<int> list = axes.list().value_or(std::vector<int>{});
  std::int64_t terms = axes.list() ? 1 : element_count(input.shape);
  for (const int axis : list) terms *= input.shape[normalize_axis("", axis, input.shape.size())];
  return {op.name + " over " + (axes.list() ? to_string(Shape(list.begin(), list.end())) : "all"),
          {input},
          [=](Ts x) { return op.run(x[0], axes, keep); },
          [=](As x) { return reference::reduce(x[0], axes, keep, op.fold); },
          op.result(input.dtype),
          input.values.empty() ? op.derivatives : None,
          tolerance_for(terms)};
}

void add_softmax_cases(OpCases& cases, const Input& input, int axis) {
  for (const bool logarithm : {false, true}) {
    const auto expected = [=](As x) {
      return reference::zip(
          {x[0], reference::reduce(x[0], axis, true, log_sum_exp)},
          [=](const Values& v) { return logarithm ? v[0] - v[1] : std::exp(v[0] - v[1]); });
    };
    cases.push_back(
        {logarithm ? "log_softmax" : "softmax",
         {input},
         [=](Ts x) { return logarithm ? log_softmax(x[0], axis) : softmax(x[0], axis); },
         expected,
         Float32,
         input.values.empty() ? Second : None,
         5e-5});
  }
}

OpCase product_case(Shape a, Shape b, bool transpose_a = false, bool transpose_b = false) {
  const auto order = [](const Shape& shape, bool swapped) {
    std::vector<int> axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (swapped) std::swap(axes.back(), axes[axes.size() - 2]);
    return axes;
  };
  const std::vector<int> left = order(a, transpose_a);
  const std::vector<int> right = order(b, transpose_b);
  if (transpose_a) std::swap(a.back(), a[a.size() - 2]);
  if (transpose_b) std::swap(b.back(), b[b.size() - 2]);
  return {std::string("matmul ") + (transpose_a ? "T" : "N") + (transpose_b ? "T" : "N"),
          {{a, Float32, -1, 1}, {b, Float32, -1, 1}},
          [=](Ts x) {
            return matmul(transpose_a ? transpose(x[0], left) : x[0],
                          transpose_b ? transpose(x[1], right) : x[1]);
          },
          [=](As x) {
            return reference::matmul(transpose_a ? reference::transpose(x[0], left) : x[0],
                                     transpose_b ? reference::transpose(x[1], right) : x[1]);
          },
          Float32,
          Second,
          tolerance_for(std::max(std::ranges::max(a), std::ranges::max(b)))};
}

}  // namespace

OpCases reduction_cases() {
  const auto widened = [](DType dtype) { return std::max(dtype, Int32); };
  const auto unchanged = [](DType dtype) { return dtype; };
  const auto floating = [](DType) { return Float32; };
  const auto truth = [](DType) { return Bool; };
  const std::vector<Reduction> reductions{{"sum", sum, total, widened},
                                          {"prod", prod, product, widened},
                                          {"mean", mean, average, floating},
                                          {"variance", variance, spread, floating},
                                          {"max", max, best<1>, unchanged, First},
                                          {"min", min, best<-1>, unchanged, First},
                                          {"any", any, some, truth},
                                          {"all", all, every, truth},
                                          {"logsumexp", logsumexp, log_sum_exp, floating}};
  const std::vector<std::pair<Shape, Axes>> layouts{{{}, {}},
                                                    {{3, 5}, std::vector<int>{}},
                                                    {{3, 4, 5}, {}},
                                                    {{3, 4, 5}, 0},
                                                    {{3, 4, 5}, -2},
                                                    {{3, 4, 5}, {0, 2}},
                                                    {{3, 4, 5}, {-1, 1}},
                                                    {{3, 4, 5}, {0, 1}},
                                                    {{2, 3, 4, 5}, {1, 3}},
                                                    {{2, 3, 4, 5}, {0, 2}},
                                                    {{7, 1, 3}, 1},
                                                    {{0, 3}, 1},
                                                    {{70'001}, 0},
                                                    {{2, 20'011}, 1},
                                                    {{20'011, 3}, 0},
                                                    {{128, 128}, 0},
                                                    {{1031, 10}, -1},
                                                    {{3, 16'411}, 0},
                                                    {{33, 257}, 1},
                                                    {{5, 300, 7}, 1}};

  OpCases cases;
  std::size_t turn = 0;
  for (const Reduction& op : reductions) {
    const auto add = [&](const Input& input, const Axes& axes) {
      cases.push_back(reduction_case(op, input, axes, cases.size() % 3 == 0));
    };
    for (std::size_t i = 0; i < (op.name == "sum"   ? layouts.size()
                                 : op.name == "max" ? 10
                                                    : 3);
         ++i) {
      const auto& [shape, axes] = layouts[turn++ * 7 % layouts.size()];
      add(op.name == "prod" ? Input{shape, Float32, 0.99, 1.01} : Input{shape}, axes);
    }
    add({{6, 5}}, 1);
    add(hard_rows(), 1);
    if (op.name != "max" && op.name != "min") add({{3, 0}}, 1);
    for (const DType dtype : kOtherDTypes) {
      if (op.result(dtype) != Float32 || dtype == UInt8) add(any_values({3, 37, 2}, dtype), -1);
    }
    if (op.name != "prod") add(any_values({1031, 3}, Int32), 0);
  }
  // The gradient of a product must not divide by an element that is zero.
  cases.push_back(
      reduction_case(reductions[1], fixed_values({3, 3}, {2, 0, 3, 0, 0, 4, 1, 2, 3}), 1, false));
  cases.back().derivatives = First;

  const std::vector<std::pair<Input, int>> searches{{{{37, 10}}, -1},
                                                    {{{70'001}}, 0},
                                                    {any_values({5, 300, 7}, Int32), 1},
                                                    {hard_rows(), 1},
                                                    {{{0, 3}}, 1},
                                                    {{{4, 1}}, 1},
                                                    {any_values({20'011, 2}, UInt8), 0},
                                                    {any_values({9, 5}, Int64), 1},
                                                    {any_values({9, 5}, Bool), 0}};
  for (const auto& search : searches) {
    const int axis = search.second;
    const bool keep = axis == 0;
    cases.push_back({"argmax",
                     {search.first},
                     [=](Ts x) { return argmax(x[0], axis, keep); },
                     [=](As x) { return reference::reduce(x[0], axis, keep, position_of_best<1>); },
                     Int32});
    cases.push_back(
        {"argmin",
         {search.first},
         [=](Ts x) { return argmin(x[0], axis, keep); },
         [=](As x) { return reference::reduce(x[0], axis, keep, position_of_best<-1>); },
         Int32});
  }

  add_softmax_cases(cases, {{37, 10}}, -1);
  add_softmax_cases(cases, {{3, 5, 4}}, 1);
  add_softmax_cases(cases, {{2, 5003}}, 1);
  add_softmax_cases(cases, {{0, 4}}, 1);
  add_softmax_cases(cases, {{4, 1}}, 1);
  add_softmax_cases(cases, fixed_values({3, 3}, {1000, 1001, 999, -kInf, 0, 1, -500, 0, 500}), 1);
  return cases;
}

OpCases product_cases() {
  const std::vector<std::pair<Shape, Shape>> plain{{{7}, {7}},
                                                   {{7}, {7, 3}},
                                                   {{5, 7}, {7}},
                                                   {{2, 5, 7}, {7}},
                                                   {{7}, {2, 7, 3}},
                                                   {{1, 1}, {1, 1}},
                                                   {{9, 1}, {1, 19}},
                                                   {{0, 4}, {4, 3}},
                                                   {{3, 0}, {0, 5}},
                                                   {{3, 4}, {4, 0}},
                                                   {{0, 2, 3}, {3, 4}},
                                                   {{4, 5, 6}, {6, 7}},
                                                   {{5, 6}, {3, 6, 7}},
                                                   {{2, 1, 3, 4}, {5, 4, 2}},
                                                   {{128, 128}, {128, 10}},
                                                   {{64, 784}, {784, 32}},
                                                   {{50, 300}, {300, 77}},
                                                   {{1, 513}, {513, 65}},
                                                   {{257, 33}, {33, 1}},
                                                   {{3, 10'007}, {10'007, 5}},
                                                   {{32, 2048}, {2048, 16}},
                                                   {{1031, 3}, {3, 2}},
                                                   {{2, 3}, {3, 1031}},
                                                   {{130, 67}, {67, 259}},
                                                   {{3, 70}, {70, 4'112}}};
  const std::vector<std::pair<Shape, Shape>> transposed{
      {{5, 7}, {7, 3}},         {{64, 32}, {32, 48}},   {{37, 131}, {131, 23}},
      {{3, 17, 9}, {3, 9, 20}}, {{7, 131}, {131, 301}}, {{1, 4'201}, {4'201, 9}}};
  OpCases cases;
  for (const auto& [a, b] : plain) cases.push_back(product_case(a, b));
  for (const auto& [a, b] : transposed) {
    for (int i = 0; i < 4; ++i) cases.push_back(product_case(a, b, i / 2 == 1, i % 2 == 1));
  }
  OpCase mixed = product_case({9, 21}, {21, 5});
  mixed.inputs[0] = {{9, 21}, UInt8, 0, 4};
  cases.push_back(mixed);
  // A kernel that pads its tiles must not let NaN or infinity leak between rows.
  OpCase hard = product_case({8, 4}, {4, 3});
  hard.inputs = {hard_rows(), {{4, 3}, Float32, 0.5, 1}};
  hard.derivatives = None;
  cases.push_back(hard);
  return cases;
}

OpCases layout_cases() {
  OpCases cases;
  const auto same_elements = [&](const char* name, const Shape& from, const Shape& to,
                                 Tensor (*run)(Ts)) {
    cases.push_back({name, {{from}}, run, [=](As x) { return Array{to, x[0].values}; }});
  };
  same_elements("reshape", {3, 4, 5}, {6, 10}, [](Ts x) { return reshape(x[0], {6, -1}); });
  same_elements("reshape", {1, 1}, {}, [](Ts x) { return reshape(x[0], {}); });
  same_elements("reshape", {0, 4}, {2, 0}, [](Ts x) { return reshape(x[0], {2, 0}); });
  same_elements("expand_dims", {3, 4}, {3, 4, 1}, [](Ts x) { return expand_dims(x[0], -1); });
  same_elements("expand_dims", {}, {1}, [](Ts x) { return expand_dims(x[0], 0); });
  same_elements("squeeze", {3, 1, 4}, {3, 4}, [](Ts x) { return squeeze(x[0], -2); });

  const auto transposing = [&](const Input& input, const std::vector<int>& order) {
    cases.push_back({"transpose",
                     {input},
                     [=](Ts x) { return transpose(x[0], order); },
                     [=](As x) { return reference::transpose(x[0], order); },
                     input.dtype});
  };
  const auto broadcasting = [&](const Input& input, const Shape& shape) {
    const auto expected = [=](As x) {
      return reference::generate(shape, [&](const reference::Index& i) { return x[0].at(i); });
    };
    cases.push_back({"broadcast_to",
                     {input},
                     [=](Ts x) { return broadcast_to(x[0], shape); },
                     expected,
                     input.dtype});
  };
  const auto slicing = [&](const Input& input, const std::vector<Slice>& slices) {
    cases.push_back({"slice",
                     {input},
                     [=](Ts x) { return slice(x[0], slices); },
                     [=](As x) { return reference::slice(x[0], slices); },
                     input.dtype});
  };
  const auto padding = [&](const Input& input,
                           const std::vector<std::pair<std::int64_t, std::int64_t>>& widths) {
    cases.push_back({"pad",
                     {input},
                     [=](Ts x) { return pad(x[0], widths); },
                     [=](As x) { return reference::pad(x[0], widths); },
                     input.dtype});
  };
  const auto joining = [&](const std::vector<Input>& parts, int axis) {
    cases.push_back({"concatenate", parts, [=](Ts x) { return concatenate(x, axis); },
                     [=](As x) { return reference::concatenate(x, axis); }, parts.back().dtype});
  };
  transposing({{}}, {});
  transposing({{67, 131}}, {});
  transposing({{64, 32}}, {1, 0});
  transposing({{3, 0, 2}}, {});
  transposing({{2, 3, 4, 5}}, {0, -1, 1, 2});
  transposing({{2, 3, 1, 2, 3, 4}}, {4, 2, 0, 3, 1, 5});
  broadcasting({{}}, {3, 5});
  broadcasting({{3, 1, 5}}, {2, 3, 4, 5});
  broadcasting({{1, 3}}, {0, 3});
  slicing({{9, 33}}, {{2, 7}});
  slicing({{9, 33}}, {{}, {1, -1}});
  slicing({{9, 33}}, {{.step = -1}, {-2, 3, -4}});
  slicing({{5, 6, 7}}, {{-100, 100, 2}, {100, -100, -5}, {3, 4}});
  slicing({{9, 4}}, {{5, 2}});
  slicing({{4}}, {{2, 3, -1}});
  slicing({{20'011}}, {{.start = 1, .step = 3}});
  padding({{5, 33}}, {{1, 2}, {3, 0}});
  padding({{2, 3, 8}}, {{0, 0}, {0, 1}, {0, 0}});
  padding({{0, 3}}, {{1, 1}, {0, 2}});
  padding({{4}}, {{0, 0}});
  joining({{{3, 5}}}, 0);
  joining({{{3, 5}}, {{0, 5}}, {{4, 5}}}, 0);
  joining({{{2, 3, 17}}, {{2, 3, 1}}, {{2, 3, 32}}}, -1);
  joining({any_values({4, 2}, UInt8), any_values({4, 3}, Int32), {{4, 1}}}, 1);
  joining(std::vector<Input>(40, {{2, 1}}), 1);
  for (const DType dtype : kOtherDTypes) {
    const Input input = any_values({5, 19}, dtype);
    transposing(input, {});
    slicing(input, {{1, 4}, {.step = -2}});
    padding(input, {{1, 0}, {2, 3}});
    joining({input, input}, 1);
  }
  broadcasting(any_values({3, 1}, UInt8), {3, 35});

  cases.push_back(
      {"stack",
       {{{3, 5}}, {{3, 5}}},
       [](Ts x) { return stack(x, -2); },
       [](As x) {
         return reference::concatenate({{{3, 1, 5}, x[0].values}, {{3, 1, 5}, x[1].values}}, 1);
       }});
  cases.push_back({"stack",
                   {{{}}, {{}}},
                   [](Ts x) { return stack(x); },
                   [](As x) {
                     return Array{{2}, {x[0].values[0], x[1].values[0]}};
                   }});
  cases.push_back({"split",
                   {{{4, 9}}},
                   [](Ts x) { return split(x[0], 3, -1).at(1); },
                   [](As x) {
                     return reference::slice(x[0], {{}, {3, 6}});
                   }});
  return cases;
}

OpCases indexing_cases() {
  struct Row {
    Input x;
    Shape indices;
    int axis;
    Shape updates{};
    DType index_type = Int32;
  };
  const auto indices_of = [](const Row& row) {
    const auto size =
        static_cast<double>(row.x.shape[normalize_axis("", row.axis, row.x.shape.size())]);
    return Input{row.indices, row.index_type, row.index_type == UInt8 ? 0 : -size, size};
  };
  const std::vector<Row> rows{{{{7}}, {}, 0, {}},
                              {{{7}}, {40}, 0, {40}},
                              {{{9, 33}}, {4, 5}, 0, {4, 5, 33}, Int64},
                              {{{3, 9, 4}}, {11}, -2, {11, 1}, UInt8},
                              {{{5, 9}}, {2, 3}, 1, {}},
                              {{{5, 3}}, {0}, 0, {0, 3}},
                              {{{5, 0}}, {3}, 0, {3, 0}},
                              {{{300, 64}}, {128}, 0, {128, 64}},
                              {{{3}}, {20'011}, 0, {20'011}},
                              {any_values({9, 35}, UInt8), {6}, 0, {6, 35}},
                              {any_values({9, 5}, Int32), {20}, 0, {5}},
                              {any_values({9, 5}, Int64), {20}, 1, {9, 20}}};
  OpCases cases;
  for (const Row& row : rows) {
    const int axis = row.axis;
    const double tolerance = tolerance_for(element_count(row.indices));
    cases.push_back({"gather",
                     {row.x, indices_of(row)},
                     [=](Ts x) { return gather(x[0], x[1], axis); },
                     [=](As x) { return reference::gather(x[0], x[1], axis); },
                     row.x.dtype,
                     Second,
                     tolerance});
    cases.push_back({"scatter_add",
                     {row.x, indices_of(row), any_values(row.updates, row.x.dtype)},
                     [=](Ts x) { return scatter_add(x[0], x[1], x[2], axis); },
                     [=](As x) { return reference::scatter_add(x[0], x[1], x[2], axis); },
                     row.x.dtype,
                     Second,
                     tolerance});
  }
  const std::vector<Row> along{{{{37, 10}}, {37, 1}, -1},
                               {{{5, 7}}, {9, 7}, 0, {}, Int64},
                               {{{3, 1, 5}}, {1, 4, 6}, 2},
                               {{{0, 4}}, {0, 2}, 1},
                               {any_values({5, 7}, Bool), {5, 3}, 1, {}, UInt8}};
  for (const Row& row : along) {
    const int axis = row.axis;
    cases.push_back({"take_along_axis",
                     {row.x, indices_of(row)},
                     [=](Ts x) { return take_along_axis(x[0], x[1], axis); },
                     [=](As x) { return reference::take_along_axis(x[0], x[1], axis); },
                     row.x.dtype});
  }
  return cases;
}

}  // namespace surefit::testing
