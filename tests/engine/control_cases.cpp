// Rows of the table for branches, loops and the update of a slice.

#include <algorithm>
#include <cmath>

#include "control/closure.h"
#include "control/operations.h"
#include "engine/op_cases.h"
#include "ir/trace.h"
#include "ops/indexing.h"
#include "surefit/control_flow.h"

namespace surefit::testing {
namespace {

using enum DType;
using enum Derivatives;
using reference::Array;
using reference::Arrays;
using reference::Index;
using reference::Values;
using Ts = const Tensors&;
using As = const Arrays&;

Array each(As operands, double (*element)(const Values&)) {
  return reference::zip(operands, element);
}

Array row_of(const Array& x, std::int64_t row) {
  return reference::gather(x, {{}, {1. * static_cast<double>(row)}}, 0);
}

Array stacked(Arrays rows) {
  for (Array& row : rows) row.shape.insert(row.shape.begin(), 1);
  return reference::concatenate(rows, 0);
}

Array cell(const Array& state, const Array& row, const Array& weight) {
  return each({reference::matmul(state, weight), reference::matmul(row, weight)},
              [](const Values& v) { return std::tanh(v[0] + v[1]); });
}

void add_branches(OpCases& cases) {
  // The light branches become a selection, and the heavy ones are left to the host.
  for (const std::int64_t size : {3, 150}) {
    for (const int index : {-1, 0, 1, 2, 7}) {
      cases.push_back({"switch " + std::to_string(index),
                       {fixed_values({}, {1. * index}, Int32), {{size, size}, Float32, -0.2, 0.2}},
                       [](Ts x) {
                         return switch_case(x[0], {[&] { return Tensors{matmul(x[1], x[1])}; },
                                                   [&] { return Tensors{exp(x[1])}; },
                                                   [&] { return Tensors{x[1]}; }})[0];
                       },
                       [=](As x) {
                         if (index <= 0) return reference::matmul(x[1], x[1]);
                         return index > 1
                                    ? x[1]
                                    : each({x[1]}, [](const Values& v) { return std::exp(v[0]); });
                       },
                       Float32,
                       Second,
                       1e-4});
    }
  }
  cases.push_back({"cond with a root of negative numbers in the other branch",
                   {{{4}, Float32, -3, -1}},
                   [](Ts x) {
                     return cond(
                         min(x[0]) > 0, [&] { return Tensors{sqrt(x[0])}; },
                         [&] { return Tensors{x[0] * x[0]}; })[0];
                   },
                   [](As x) { return each(x, [](const Values& v) { return v[0] * v[0]; }); }});
}

void add_scans(OpCases& cases) {
  for (const std::int64_t length : {1, 2, 3, 6, 47}) {
    for (const bool reverse : {false, true}) {
      cases.push_back(
          {reverse ? "reverse scan" : "scan",
           {{{2, 3}}, {{length, 2, 3}}, {{3, 3}, Float32, -0.7, 0.7}},
           [=](Ts x) {
             const auto body = [&](Ts state, Ts rows) {
               const Tensor next = tanh(matmul(state[0], x[2]) + matmul(rows[0], x[2]));
               return ScanResult{{next}, {next * state[0]}};
             };
             const ScanResult all = scan(body, {x[0]}, {x[1]}, {.reverse = reverse});
             return all.outputs[0] + all.carry[0];
           },
           [=](As x) {
             Array state = x[0];
             Arrays rows(length);
             for (std::int64_t step = 0; step < length; ++step) {
               const std::int64_t row = reverse ? length - 1 - step : step;
               const Array next = cell(state, row_of(x[1], row), x[2]);
               rows[row] = each({next, state}, [](const Values& v) { return v[0] * v[1]; });
               state = next;
             }
             return each({stacked(rows), state}, [](const Values& v) { return v[0] + v[1]; });
           }});
    }
  }
  cases.push_back(
      {"scan whose carries change places",
       {{{3}}, {{3}}},
       [](Ts x) {
         const auto body = [](Ts pair, Ts) { return ScanResult{{pair[1], pair[0] + pair[1]}, {}}; };
         return scan(body, x, {}, {.length = 5}).carry[0];
       },
       [](As x) { return each(x, [](const Values& v) { return 3 * v[0] + 5 * v[1]; }); }});
  cases.push_back({"scan of a branch",
                   {fixed_values({5}, {1.5, -0.5, -1, 0.7, 1.1})},
                   [](Ts x) {
                     const auto body = [](Ts product, Ts row) {
                       const auto root = [&] { return Tensors{product[0] * sqrt(row[0])}; };
                       return ScanResult{cond(row[0] > 0, root, [&] { return product; }), {}};
                     };
                     return scan(body, {ones({})}, x).carry[0];
                   },
                   [](As x) {
                     double product = 1;
                     for (const double v : x[0].values) product *= v > 0 ? std::sqrt(v) : 1;
                     return Array{{}, {product}};
                   }});
}

void add_whiles(OpCases& cases) {
  const auto iterated = [](int count) {
    return [=](As x) {
      Array state = x[1];
      for (int i = 0; i < count; ++i) state = cell(state, x[1], x[2]);
      return state;
    };
  };
  for (const int count : {0, 1, 4}) {
    for (const int most : {-1, 3}) {
      cases.push_back(
          {"while " + std::to_string(count) + " of " + std::to_string(most),
           {fixed_values({}, {1. * count}, Int32), {{2, 3}}, {{3, 3}, Float32, -0.7, 0.7}},
           [=](Ts x) {
             const auto body = [&](Ts now) {
               return Tensors{now[0] - 1, tanh(matmul(now[1] + x[1], x[2]))};
             };
             return while_loop([](Ts now) { return now[0] > 0; }, body, {x[0], x[1]},
                               most < 0 ? Tensor() : Tensor(most))[1];
           },
           iterated(most < 0 ? count : std::min(count, most))});
    }
  }
}

void add_calls(OpCases& cases) {
  cases.push_back(
      {"remat",
       {{{2, 3}}, {{3, 3}}},
       [](Ts x) { return remat([&] { return Tensors{tanh(2 * matmul(x[0], x[1]))}; })[0]; },
       [](As x) { return cell(x[0], x[0], x[1]); }});
  cases.push_back({"traced_gradient",
                   {{{5}}},
                   [](Ts x) {
                     return with_traced_gradient(x, {x[0] * x[0]}, [&](Ts upstream) {
                       return Tensors{2 * x[0] * upstream[0]};
                     })[0];
                   },
                   [](As x) { return each(x, [](const Values& v) { return v[0] * v[0]; }); }});
}

/// The same row, with its function traced and replayed, so that its loops are operations even when
/// it is called eagerly.
OpCase as_operations(OpCase row) {
  row.run = [run = row.run](Ts x) {
    return replay(trace([&](Ts given) { return Tensors{run(given)}; }, types_of(x)), x)[0];
  };
  return row;
}

}  // namespace

OpCases control_cases() {
  OpCases cases;
  add_branches(cases);
  add_scans(cases);
  add_whiles(cases);
  add_calls(cases);
  std::ranges::transform(cases, cases.begin(), as_operations);
  for (const int axis : {0, 1, 2}) {
    Shape part{4, 5, 37};
    part[axis] = 2;
    cases.push_back({"update_slice",
                     {{{4, 5, 37}}, {{}, Int32, 0, 3}, {part}},
                     [=](Ts x) { return update_slice(x[0], x[1], x[2], axis); },
                     [=](As x) {
                       return reference::generate(x[0].shape, [&](const Index& index) {
                         Index inside = index;
                         inside[axis] -= static_cast<std::int64_t>(x[1].values[0]);
                         return inside[axis] >= 0 && inside[axis] < 2 ? x[2].at(inside)
                                                                      : x[0].at(index);
                       });
                     }});
  }
  return cases;
}

}  // namespace surefit::testing
