#include "fused/recurrent_scans.h"

#include "fused/recurrent_kernels.h"
#include "ops/layout.h"
#include "surefit/control_flow.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluAlpha = 1.6732632423543772;

Tensor exponential_linear(const Tensor& x, double alpha) {
  return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)));
}

Tensor activated(CellActivation activation, const Tensor& x) {
  switch (activation) {
    case CellActivation::Tanh: return tanh(x);
    case CellActivation::Sigmoid: return sigmoid(x);
    case CellActivation::HardSigmoid: return clip(x / 6 + 0.5, 0, 1);
    case CellActivation::Relu: return relu(x);
    case CellActivation::Elu: return exponential_linear(x, 1);
    case CellActivation::Selu: return kSeluScale * exponential_linear(x, kSeluAlpha);
    case CellActivation::Softsign: return x / (1 + abs(x));
    case CellActivation::Linear: break;
  }
  return x;
}

/// `upstream` times the activation's derivative, from its result `y`.
Tensor through(CellActivation activation, const Tensor& y, const Tensor& upstream) {
  switch (activation) {
    case CellActivation::Tanh: return upstream * (1 - y * y);
    case CellActivation::Sigmoid: return upstream * y * (1 - y);
    case CellActivation::HardSigmoid: return where(y * (1 - y) > 0, upstream / 6, 0);
    case CellActivation::Relu: return where(y > 0, upstream, 0);
    case CellActivation::Elu: return upstream * where(y > 0, 1, y + 1);
    case CellActivation::Selu:
      return upstream * where(y > 0, kSeluScale, y + kSeluScale * kSeluAlpha);
    case CellActivation::Softsign: return upstream * square(1 - abs(y));
    case CellActivation::Linear: break;
  }
  return upstream;
}

/// One time step. Each list has a [batch, units] tensor for each gate, or for each saved value.
struct ComposedCell {
  const RecurrenceSize& size;

  /// Advances `h` and `c`, and returns the saved values.
  Tensors forward(const Tensors& x, const Tensors& product, Tensor& h, Tensor& c) const {
    const auto gate = [&](std::size_t i) {
      return activated(size.gate_activation, x[i] + product[i]);
    };
    Tensors saved;
    if (size.cell == Cell::Lstm) {
      saved = {gate(0), gate(1), activated(size.activation, x[2] + product[2]), gate(3), c};
      c = saved[1] * c + saved[0] * saved[2];
      h = saved[3] * activated(size.activation, c);
    } else if (size.cell == Cell::Gru) {
      const Tensor reset = gate(1);
      saved = {gate(0), reset, activated(size.activation, x[2] + reset * product[2]), product[2],
               h};
      h = saved[0] * h + (1 - saved[0]) * saved[2];
    } else {
      h = activated(size.activation, x[0] + product[0]);
      saved = {h};
    }
    return saved;
  }

  /// Returns the gradients of the projected input. It takes `of_h` and `of_c` back over the step,
  /// but for the part of `of_h` that comes through the recurrent product.
  Tensors backward(const Tensors& saved, Tensor& of_h, Tensor& of_c) const {
    const auto gate = [&](std::size_t i, const Tensor& upstream) {
      return through(size.gate_activation, saved[i], upstream);
    };
    Tensors of_x;
    if (size.cell == Cell::Lstm) {
      const Tensor squashed = activated(size.activation, saved[1] * saved[4] + saved[0] * saved[2]);
      of_c = of_c + through(size.activation, squashed, of_h * saved[3]);
      of_x = {gate(0, of_c * saved[2]), gate(1, of_c * saved[4]),
              through(size.activation, saved[2], of_c * saved[0]), gate(3, of_h * squashed)};
      of_c = of_c * saved[1];
    } else if (size.cell == Cell::Gru) {
      const Tensor of_candidate = through(size.activation, saved[2], of_h * (1 - saved[0]));
      of_x = {gate(0, of_h * (saved[4] - saved[2])), gate(1, of_candidate * saved[3]),
              of_candidate};
    } else {
      of_x = {through(size.activation, saved[0], of_h)};
    }
    of_h = size.cell == Cell::Gru ? of_h * saved[0] : zeros_like(of_h);
    return of_x;
  }
};

/// Swaps the first two of three axes.
Tensor swap_first(const Tensor& x) { return transpose(x, {1, 0, 2}); }

/// From [rows, patterns * n] to [patterns, rows, n].
Tensor by_pattern(const RecurrenceSize& size, const Tensor& x) {
  return swap_first(reshape(
      x, {x.dim(0), size.patterns, element_count(x.shape(), 1, x.shape().size()) / size.patterns}));
}

Tensor from_patterns(const Tensor& x) {
  return reshape(swap_first(x), {x.dim(1), x.dim(0) * x.dim(2)});
}

/// bool [steps, batch, 1].
Tensor mask_by_step(const Tensor& mask) { return swap_first(expand_dims(mask, -1)); }

}  // namespace

Tensors recurrence_as_scan(const Tensors& inputs, const Attrs& attrs) {
  using namespace recurrence;
  const auto& size = attrs.as<RecurrenceSize>();
  const Tensor kernel = by_pattern(size, inputs[kKernel]);
  const Tensor dropout = by_pattern(size, inputs[kDropout]);
  const auto step = [&](const Tensors& state, const Tensors& rows) -> ScanResult {
    Tensor h = state[0];
    Tensor c = state[1];
    const Tensor entering = h * dropout;
    const Tensor product = from_patterns(matmul(entering, kernel)) + inputs[kBias];
    const Tensors saved = ComposedCell{size}.forward(split(rows[0], size.gates(), 1),
                                                     split(product, size.gates(), 1), h, c);
    h = where(rows[1], h, state[0]);
    return {{h, where(rows[1], c, state[1])}, {h, from_patterns(entering), concatenate(saved, 1)}};
  };
  const auto [last, steps] = scan(step, {inputs[kFirstH], inputs[kFirstC]},
                                  {swap_first(inputs[kProjected]), mask_by_step(inputs[kMask])});
  return {swap_first(steps[0]), last[0], last[1], swap_first(steps[1]), swap_first(steps[2])};
}

Tensors recurrence_gradient_as_scan(const Tensors& inputs, const Attrs& attrs) {
  using namespace recurrence_gradient;
  const auto& size = attrs.as<RecurrenceSize>();
  const Tensor kernel = reshape(inputs[kTransposedKernel], {size.patterns, -1, size.units});
  const Tensor dropout = by_pattern(size, inputs[kDropout]);
  const Tensor mask = mask_by_step(inputs[kMask]);
  // What a masked step has saved may not even be finite.
  Tensors sequences{mask, where(mask, swap_first(inputs[kSaved]), 0)};
  if (size.has_sequence_gradient) sequences.push_back(swap_first(inputs[kOfSequence]));
  const auto step = [&](const Tensors& after, const Tensors& rows) -> ScanResult {
    const Tensor arriving = size.has_sequence_gradient ? after[0] + rows[2] : after[0];
    const Tensors saved = split(rows[1], size.saved(), 1);
    Tensor of_h = where(rows[0], arriving, 0);
    Tensor of_c = where(rows[0], after[1], 0);
    Tensors of_gates = ComposedCell{size}.backward(saved, of_h, of_c);
    const Tensor of_projected = concatenate(of_gates, 1);
    if (size.cell == Cell::Gru) of_gates[2] = of_gates[2] * saved[1];
    const Tensor of_product = size.cell == Cell::Gru ? concatenate(of_gates, 1) : of_projected;
    of_h = of_h + sum(matmul(by_pattern(size, of_product), kernel) * dropout, 0);
    return {{where(rows[0], of_h, arriving), where(rows[0], of_c, after[1])},
            {of_projected, of_product}};
  };
  const auto [first, steps] =
      scan(step, {inputs[kOfLastH], inputs[kOfLastC]}, sequences, {.reverse = true});
  return {swap_first(steps[0]), swap_first(steps[1]), first[0], first[1]};
}

}  // namespace surefit
