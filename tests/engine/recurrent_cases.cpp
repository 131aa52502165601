// Rows of the table for recurrence.

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/op_cases.h"
#include "fused/recurrent.h"

namespace surefit::testing {
namespace {

using enum Cell;
using enum CellActivation;
using reference::Array;
using reference::Arrays;
using reference::Values;
using Size = std::int64_t;

constexpr double kKeptScale = 1.25;

enum class Mask : std::uint8_t { None, Repeats, Zeros };
/// What the row returns, so that gradients arrive through these results only.
enum class Returns : std::uint8_t { All, Sequence, Last, States, LastState };

struct Setup {
  Cell cell;
  Size batch;
  Size steps;
  Size units;
  Mask mask = Mask::None;
  Returns returns = Returns::All;
  bool bias = false;
  bool states = false;
  bool dropout = false;
  CellActivation activation = Tanh;
  CellActivation gate_activation = Sigmoid;
  bool drops_by_gate = false;

  Size patterns() const { return drops_by_gate ? width() / units : 1; }
  Size width() const { return units * (cell == Lstm ? 4 : cell == Gru ? 3 : 1); }
  int state_count() const { return cell == Lstm ? 2 : 1; }
};

/// A row's inputs by name. Those it lacks are null.
template <class T>
struct Operands {
  Operands(const Setup& setup, const std::vector<T>& all) {
    const T* next = all.data();
    const auto take = [&](bool present) { return present ? next++ : nullptr; };
    projected = take(true);
    kernel = take(true);
    bias = take(setup.bias);
    h = take(setup.states);
    c = take(setup.states && setup.cell == Lstm);
    mask = take(setup.mask != Mask::None);
    kept = take(setup.dropout);
  }
  const T *projected, *kernel, *bias, *h, *c, *mask, *kept;
};

/// The results that `returns` picks from: the sequence, the last output, then the states.
template <class T>
std::vector<T> returned(Returns returns, const std::vector<T>& all) {
  switch (returns) {
    case Returns::Sequence: return {all[0]};
    case Returns::Last: return {all[1]};
    case Returns::States: return {all.begin() + 2, all.end()};
    case Returns::LastState: return {all.back()};
    default: return all;
  }
}

double activate(CellActivation activation, double x) {
  switch (activation) {
    case Tanh: return std::tanh(x);
    case Sigmoid: return 1 / (1 + std::exp(-x));
    case HardSigmoid: return std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Relu: return std::max(x, 0.0);
    case Elu: return x > 0 ? x : std::expm1(x);
    case Selu: return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x));
    case Softsign: return x / (1 + std::abs(x));
    default: return x;
  }
}

/// One step of one sample: `x` is its projected input, and `r` its recurrent product.
void advance(const Setup& setup, const double* x, const double* r, double* h, double* c) {
  const Size n = setup.units;
  for (Size u = 0; u < n; ++u) {
    const auto input = [&](Size k) { return x[k * n + u] + r[k * n + u]; };
    const auto gate = [&](Size k) { return activate(setup.gate_activation, input(k)); };
    if (setup.cell == Simple) {
      h[u] = activate(setup.activation, input(0));
    } else if (setup.cell == Lstm) {
      c[u] = gate(1) * c[u] + gate(0) * activate(setup.activation, input(2));
      h[u] = gate(3) * activate(setup.activation, c[u]);
    } else {
      const double update = gate(0);
      h[u] = update * h[u] +
             (1 - update) * activate(setup.activation, x[2 * n + u] + gate(1) * r[2 * n + u]);
    }
  }
}

Array expected_result(const Setup& setup, const Arrays& arrays) {
  const Operands in(setup, arrays);
  const Size n = setup.units;
  const Size width = setup.width();
  const Values none(setup.batch * n);
  Values h = in.h != nullptr ? in.h->values : none;
  Values c = in.c != nullptr ? in.c->values : none;
  Values last = none;
  Values sequence(setup.batch * setup.steps * n);
  const Values bias = in.bias != nullptr ? in.bias->values : Values(width);
  Values product;
  for (Size b = 0; b < setup.batch; ++b) {
    for (Size row = b * setup.steps; row < (b + 1) * setup.steps; ++row) {
      if (in.mask == nullptr || in.mask->values[row] != 0) {
        product = bias;
        double* sums = product.data();
        for (Size u = 0; u < n; ++u) {
          const double* weights = &in.kernel->values[u * width];
          for (Size first = 0; first < width; first += n) {
            const Size pattern = b * setup.patterns() + first / n % setup.patterns();
            const double scale =
                in.kept != nullptr ? kKeptScale * in.kept->values[pattern * n + u] : 1;
            const double factor = h[b * n + u] * scale;
            for (Size j = first; j < first + n; ++j) sums[j] += factor * weights[j];
          }
        }
        advance(setup, &in.projected->values[row * width], sums, &h[b * n], &c[b * n]);
        std::copy_n(&h[b * n], n, &last[b * n]);
      } else if (setup.mask == Mask::Zeros) {
        std::fill_n(&last[b * n], n, 0.0);
      }
      std::copy_n(&last[b * n], n, &sequence[row * n]);
    }
  }
  std::vector<Values> results{sequence, last, h};
  if (setup.cell == Lstm) results.push_back(c);
  Values joined;
  for (const Values& part : returned(setup.returns, results)) {
    joined.insert(joined.end(), part.begin(), part.end());
  }
  return {{std::ssize(joined)}, joined};
}

Tensor actual_result(const Setup& setup, const Tensors& tensors) {
  const Operands in(setup, tensors);
  Recurrence recurrence{setup.cell, setup.activation, setup.gate_activation, *in.projected,
                        *in.kernel};
  if (in.bias != nullptr) recurrence.bias = *in.bias;
  if (in.h != nullptr) recurrence.states.push_back(*in.h);
  if (in.c != nullptr) recurrence.states.push_back(*in.c);
  if (in.mask != nullptr) recurrence.mask = *in.mask;
  if (in.kept != nullptr) recurrence.dropout = where(*in.kept, kKeptScale, 0.0);
  recurrence.zeros_where_masked = setup.mask == Mask::Zeros;

  const RecurrenceResult result = run_recurrence(recurrence);
  Tensors results{result.sequence, result.last};
  results.insert(results.end(), result.states.begin(), result.states.end());
  Tensors parts = returned(setup.returns, results);
  for (Tensor& part : parts) part = reshape(part, {part.size()});
  return concatenate(parts);
}

/// Samples take turns: holes at both ends and inside, no step, padded after, padded before, whole.
Input mask_values(Size batch, Size steps) {
  Values values;
  for (Size b = 0; b < batch; ++b) {
    const Size cut = 1 + b / 5 % steps;
    for (Size t = 0; t < steps; ++t) {
      const std::array present{t % 2 == 1 && (t + 1 < steps || t == 1), false, t < cut, t >= cut,
                               true};
      values.push_back(present.at(b % 5) ? 1 : 0);
    }
  }
  return fixed_values({batch, steps}, values, DType::Bool);
}

std::string describe(const Setup& setup) {
  const auto pick = [](auto which, const std::vector<std::string>& words) {
    return words.at(static_cast<std::size_t>(which));
  };
  const std::vector<std::string> activations{" linear", " tanh", " sigmoid", " hard_sigmoid",
                                             " relu",   " elu",  " selu",    " softsign"};
  return "recurrence" + pick(setup.cell, {" simple", " lstm", " gru"}) +
         pick(setup.activation, activations) + pick(setup.gate_activation, activations) +
         pick(setup.mask, {"", " repeating", " zeroing"}) +
         pick(setup.drops_by_gate, {"", " by gate"}) +
         pick(setup.returns, {" all", " sequence", " last", " states", " last_state"});
}

OpCase recurrence_case(const Setup& setup) {
  constexpr DType kFloat = DType::Float32;
  const Size n = setup.units;
  // Small enough that unbounded activations stay moderate and rounding errors do not grow.
  const double weight = 0.8 / std::sqrt(static_cast<double>(n));
  const double input = setup.gate_activation == HardSigmoid ? 4 : 1;
  std::vector<Input> inputs{{{setup.batch, setup.steps, setup.width()}, kFloat, -input, input},
                            {{n, setup.width()}, kFloat, -weight, weight}};
  if (setup.bias) inputs.push_back({{setup.width()}, kFloat, -0.5, 0.5});
  for (int i = 0; setup.states && i < setup.state_count(); ++i) {
    inputs.push_back({{setup.batch, n}, kFloat, -1, 1});
  }
  if (setup.mask != Mask::None) inputs.push_back(mask_values(setup.batch, setup.steps));
  const Shape dropout =
      setup.drops_by_gate ? Shape{setup.batch, setup.patterns(), n} : Shape{setup.batch, n};
  if (setup.dropout) inputs.push_back({dropout, DType::Bool, 0.5, 2});
  return {describe(setup),
          inputs,
          [=](const Tensors& x) { return actual_result(setup, x); },
          [=](const Arrays& x) { return expected_result(setup, x); },
          kFloat,
          Derivatives::Second,
          3e-5};
}

Setup with_everything(Cell cell, Size batch, Size steps, Size units, Mask mask) {
  return {cell, batch, steps, units, mask, Returns::All, true, true, true};
}

}  // namespace

OpCases recurrence_cases() {
  OpCases cases;
  const auto add = [&](const Setup& setup) { cases.push_back(recurrence_case(setup)); };
  for (const Cell cell : {Simple, Lstm, Gru}) {
    // Narrow, medium and wide layers have different kernels. Each is run bare and fully loaded.
    constexpr std::array<std::array<Size, 3>, 8> kSizes{{{3, 6, 1},
                                                         {37, 5, 5},
                                                         {37, 4, 16},
                                                         {3, 5, 50},
                                                         {5, 4, 64},
                                                         {3, 4, 100},
                                                         {3, 3, 130},
                                                         {3, 2, 200}}};
    bool zeros = cell == Lstm;
    for (const auto& [batch, steps, units] : kSizes) {
      add({cell, 1, steps, units});
      add(with_everything(cell, batch, steps, units, zeros ? Mask::Zeros : Mask::Repeats));
      zeros = !zeros;
    }
    add(with_everything(cell, 600, 3, 2, Mask::Repeats));
    add(with_everything(cell, 5, 3, 257, Mask::Repeats));
    add(with_everything(cell, 3, 1, 5, Mask::None));
    add({cell, 2, 70, 5});
    for (const auto& [batch, units] : {std::pair{5, 3}, {300, 5}, {3, 70}, {5, 257}}) {
      Setup setup = with_everything(cell, batch, 3, units, Mask::Repeats);
      setup.drops_by_gate = true;
      add(setup);
    }

    for (const Returns returns :
         {Returns::Sequence, Returns::Last, Returns::States, Returns::LastState}) {
      if (returns == Returns::LastState && cell != Lstm) continue;
      add({cell, 3, 4, 5, Mask::None, returns, cell == Gru});
      add({cell, 7, 5, 5, Mask::Repeats, returns, false, true});
      add({cell, 7, 5, 5, Mask::Zeros, returns});
    }
    for (const CellActivation activation :
         {Linear, Sigmoid, HardSigmoid, Relu, Elu, Selu, Softsign}) {
      // With this size no value lies so near a kink that a finite difference would cross it.
      Setup setup{cell, 3, 3, 4, Mask::None, Returns::All, cell == Gru, true};
      setup.activation = activation;
      setup.gate_activation = activation == Sigmoid ? Tanh : activation;
      add(setup);
    }
  }
  add({Lstm, 37, 2, 130, Mask::Repeats, Returns::Last});
  add({Gru, 37, 2, 64, Mask::Zeros, Returns::Sequence, true});
  return cases;
}

}  // namespace surefit::testing
