// Rows of the table for scatters.

#include <algorithm>
#include <array>

#include "core/dtypes.h"
#include "engine/op_cases.h"
#include "ops/scatter.h"

namespace surefit::testing {
namespace {

double scattered(ScatterMode mode, double old, double update) {
  switch (mode) {
    case ScatterMode::Assign: return update;
    case ScatterMode::Add: return old + update;
    case ScatterMode::Multiply: return old * update;
    case ScatterMode::Maximum: return std::max(old, update);
    default: return std::min(old, update);
  }
}

reference::Array expected_scatter(ScatterMode mode, const reference::Arrays& in) {
  reference::Array table = in[0];
  reference::generate(in[1].shape, [&](const reference::Index& at) {
    const auto row = static_cast<std::int64_t>(in[2].at({at[0], at[1]}));
    double& element = table.values[(at[0] * table.shape[1] + row) * table.shape[2] + at[2]];
    return element = scattered(mode, element, in[1].at(at));
  });
  return table;
}

OpCase scatter_case(ScatterMode mode, const Input& table, const Shape& indices) {
  constexpr std::array kNames{"assign", "add", "multiply", "maximum", "minimum"};
  Input updates = table;
  updates.shape[1] = indices[1];
  if (mode == ScatterMode::Multiply && indices[1] > 100)
    updates = {updates.shape, table.dtype, 0.99, 1.01};
  return {std::string("scatter ") + kNames.at(static_cast<std::size_t>(mode)),
          {table, updates, {indices, DType::Int32, 0, static_cast<double>(table.shape[1])}},
          [=](const Tensors& in) { return scatter_rows(in[0], in[1], in[2], mode); },
          [=](const reference::Arrays& in) { return expected_scatter(mode, in); },
          table.dtype,
          is_half(table.dtype) ? Derivatives::None : Derivatives::Second,
          is_half(table.dtype) ? 1e-2 : 5e-5};
}

/// Rows of two entries, of none, and of one.
OpCase widening_case(DType dtype, std::int64_t width) {
  const auto last = static_cast<double>(width - 1);
  return {"widen_rows",
          {fixed_values({3, 2}, {1, 3, 3, 3, 0, 1}, DType::Int32),
           fixed_values({3}, {2, 0, last}, DType::Int32), fixed_values({3}, {5, 6, 7}, dtype)},
          [=](const Tensors& in) { return widen_rows(in[0], in[1], in[2], width); },
          [=](const reference::Arrays&) {
            reference::Array wide{{3, width}, reference::Values(3 * width)};
            wide.values[0] = 6;
            wide.values[width - 1] = 7;
            wide.values[2 * width + 2] = 5;
            return wide;
          },
          dtype,
          Derivatives::None};
}

}  // namespace

OpCases scatter_cases() {
  using enum ScatterMode;
  OpCases cases;
  for (const ScatterMode mode : {Assign, Add, Multiply, Maximum, Minimum}) {
    cases.push_back(scatter_case(mode, {{1, 7, 3}}, {1, 9}));
    cases.push_back(scatter_case(mode, {{3, 5, 2}}, {3, 4}));
    cases.push_back(scatter_case(mode, {{2, 4, 1}}, {1, 0}));
    cases.push_back(scatter_case(mode, any_values({2, 9, 5}, DType::Int8), {1, 6}));
    // More updates for a row than a warp lists at once.
    cases.push_back(scatter_case(mode, {{1, 2, 2}}, {1, 1100}));
  }
  cases.push_back(scatter_case(Add, {{1, 300, 131}}, {1, 290}));
  cases.push_back(scatter_case(Add, {{70, 9, 33}}, {1, 12}));
  cases.push_back(scatter_case(Add, {{1, 9, 5}, DType::BFloat16}, {1, 12}));
  cases.push_back(scatter_case(Assign, {{1, 9, 5}, DType::Float16}, {1, 12}));
  cases.push_back(scatter_case(Maximum, {{1, 9, 5}, DType::Float64}, {1, 12}));
  cases.push_back(scatter_case(Minimum, any_values({1, 9, 5}, DType::Int64), {1, 12}));
  cases.push_back(scatter_case(Minimum, any_values({1, 90, 1}, DType::Int32), {1, 300}));
  cases.push_back(scatter_case(Assign, any_values({1, 9, 5}, DType::Bool), {1, 12}));
  for (const DType dtype : {DType::UInt8, DType::Float32}) {
    for (const std::int64_t width : {5, 4112}) cases.push_back(widening_case(dtype, width));
  }
  // No zero, one zero and two zeros among a row's factors.
  OpCase zeros = scatter_case(Multiply, {{1, 4, 1}}, {1, 7});
  zeros.inputs[1] = fixed_values({1, 7, 1}, {1.5, -2, 0, 3, 0, 0.5, 0});
  zeros.inputs[2] = fixed_values({1, 7}, {0, 0, 1, 1, 2, 2, 2}, DType::Int32);
  cases.push_back(zeros);
  return cases;
}

}  // namespace surefit::testing
