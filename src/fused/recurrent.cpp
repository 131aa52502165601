#include "fused/recurrent.h"

#include <algorithm>
#include <array>

#include "autodiff/composite_gradient.h"
#include "core/dtypes.h"
#include "core/errors.h"
#include "fused/recurrent_kernels.h"
#include "fused/recurrent_scans.h"
#include "ir/dispatch.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// The same operation with the summed axis of its kernel innermost, which is how a library's
/// tensor-core products want it. If it is so already, the operation that keeps 16-bit floats.
template <bool kBackwards>
Tensors with_swapped_kernel(const Tensors& given, const Attrs& attrs);

Types forward_types(const Types& inputs, const Attrs& attrs) {
  const RecurrenceSize size = attrs.as<RecurrenceSize>();
  const TensorType state{{size.batch, size.units}};
  return {{{size.batch, size.steps, size.units}, inputs[0].dtype},
          state,
          state,
          {{size.batch, size.steps, size.patterns * size.units}, inputs[0].dtype},
          {{size.batch, size.steps, size.saved() * size.units}}};
}

Types backward_types(const Types& inputs, const Attrs& attrs) {
  const RecurrenceSize size = attrs.as<RecurrenceSize>();
  const TensorType gates{{size.batch, size.steps, size.gates() * size.units}, inputs[0].dtype};
  const TensorType state{{size.batch, size.units}};
  return {gates,
          size.cell == Cell::Gru ? gates : TensorType{{}, inputs[0].dtype},
          state,
          state,
          {{size.batch, size.patterns * size.units}}};
}

}  // namespace

SUREFIT_OP(
    kRecurrenceGradient, .name = "recurrence_gradient", .kind = OpKind::Native,
    .infer = backward_types,
    .gradient =
        [](const GradArgs& a) { return composite_gradient(a, recurrence_gradient_as_scan); },
    .expand_for_library = with_swapped_kernel<true>);
constexpr OpDef kHalfRecurrence{.name = "half_recurrence",
                                .kind = OpKind::Native,
                                .infer = forward_types,
                                .gradient = no_gradient,
                                .takes_narrow = true};
constexpr OpDef kHalfRecurrenceGradient{.name = "half_recurrence_gradient",
                                        .kind = OpKind::Native,
                                        .infer = backward_types,
                                        .gradient = no_gradient,
                                        .takes_narrow = true};

namespace {

Tensors recurrence_gradients(const GradArgs& a) {
  using namespace recurrence;
  namespace back = recurrence_gradient;
  // Only a second derivative reaches these two.
  if (a.upstreams[kEntering].defined() || a.upstreams[kSaved].defined())
    return composite_gradient(a, recurrence_as_scan);
  RecurrenceSize size = a.attrs.as<RecurrenceSize>();
  size.has_sequence_gradient = a.upstreams[kSequence].defined();
  const auto of_state = [&](Output state) {
    return a.upstreams[state].defined() ? a.upstreams[state] : zeros_like(a.outputs[state]);
  };
  const Tensor transposed = transpose(a.input(kKernel));
  const Tensor of_sequence = size.has_sequence_gradient
                                 ? a.upstreams[kSequence]
                                 : cast(of_state(kLastH), a.output().dtype());
  const Tensors found = invoke_all(kRecurrenceGradient,
                                   {of_sequence, of_state(kLastH), of_state(kLastC), transposed,
                                    a.outputs[kSaved], a.input(kMask), a.input(kDropout)},
                                   size);
  const Tensor& of_product = found[size.cell == Cell::Gru ? back::kOfProduct : back::kOfProjected];
  const std::int64_t rows = size.batch * size.steps;
  const std::int64_t patterns = size.patterns;
  const std::int64_t width = transposed.dim(0);
  const auto by_pattern = [&](const Tensor& x) {
    return transpose(reshape(x, {rows, patterns, x.dim(-1) / patterns}), {1, 0, 2});
  };
  return a.each(
      [&] { return found[back::kOfProjected]; },
      [&] {
        const Tensor parts =
            matmul(swap_last(by_pattern(a.outputs[kEntering])), by_pattern(of_product));
        return cast(reshape(transpose(parts, {1, 0, 2}), {size.units, width}), DType::Float32);
      },
      [&] {
        return sum(cast(of_product, DType::Float32), {0, 1});
      },
      [&] { return found[back::kOfFirstH]; }, [&] { return found[back::kOfFirstC]; },
      [] { return Tensor(); },
      [&] {
        const Tensor before = concatenate(
            {expand_dims(a.input(kFirstH), 1), narrow(a.outputs[kSequence], 1, 0, size.steps - 1)},
            1);
        const Tensor of_entering = matmul(
            by_pattern(of_product), reshape(transposed, {patterns, width / patterns, size.units}));
        const Tensor totals =
            sum(before * reshape(of_entering, {patterns, size.batch, size.steps, size.units}), 2);
        return reshape(transpose(totals, {1, 0, 2}), a.input(kDropout).shape());
      });
}

}  // namespace

SUREFIT_OP(kRecurrence, .name = "recurrence", .kind = OpKind::Native, .infer = forward_types,
           .gradient = recurrence_gradients, .expand_for_library = with_swapped_kernel<false>);

namespace {

template <bool kBackwards>
Tensors with_swapped_kernel(const Tensors& given, const Attrs& attrs) {
  RecurrenceSize size = attrs.as<RecurrenceSize>();
  if (size.kernel_is_swapped)
    return invoke_all(kBackwards ? kHalfRecurrenceGradient : kHalfRecurrence, given, size);
  size.kernel_is_swapped = true;
  Tensors inputs = given;
  Tensor& kernel =
      inputs[kBackwards ? int{recurrence_gradient::kTransposedKernel} : int{recurrence::kKernel}];
  kernel = transpose(kernel);
  return invoke_all(kBackwards ? kRecurrenceGradient : kRecurrence, inputs, size);
}

/// `given` if there is one, which must have `shape`; otherwise `fill` in that shape.
Tensor operand(std::string_view what, const Tensor& given, const Shape& shape, const Tensor& fill,
               Device device) {
  if (!given.defined()) return full(shape, fill, fill.dtype(), device);
  if (given.shape() != shape)
    fail("recurrence: {} must be {}, got {}", what, to_string(shape), to_string(given.shape()));
  return cast(given, fill.dtype());
}

/// bool [batch, steps]: whether the step has an output other than zeros.
Tensor steps_with_output(const Tensor& mask, bool zeros_where_masked) {
  if (zeros_where_masked) return mask;
  const Tensor steps = arange(mask.dim(1), DType::Int32, mask.device());
  return steps >= min(where(mask, steps, mask.dim(1)), 1, true);
}

}  // namespace

void RecurrenceSize::list(AttrWriter& write) const {
  write("cell", cell);
  write("activation", activation);
  write("gate_activation", gate_activation);
  write("size", Ints{batch, steps, units});
  write("has_sequence_gradient", has_sequence_gradient);
  write("kernel_is_swapped", kernel_is_swapped);
  write("patterns", patterns);
}

std::optional<CellActivation> cell_activation(std::string_view name) {
  // In the order of CellActivation.
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"linear", "tanh", "sigmoid", "hard_sigmoid", "relu", "elu", "selu", "softsign"});
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  return found == kNames.end() ? std::nullopt
                               : std::optional(static_cast<CellActivation>(found - kNames.begin()));
}

RecurrenceResult run_recurrence(const Recurrence& given) {
  const Tensor& projected = given.projected;
  if (projected.rank() != 3 || given.kernel.rank() != 2 || projected.dim(1) == 0 ||
      given.kernel.dim(0) == 0) {
    fail(
        "recurrence: expected inputs [batch, steps, gates * units] with at least one step and one "
        "unit, got {} and the kernel {}",
        to_string(projected.shape()), to_string(given.kernel.shape()));
  }
  RecurrenceSize size{given.cell,       given.activation, given.gate_activation,
                      projected.dim(0), projected.dim(1), given.kernel.dim(0)};
  const std::size_t state_count = given.cell == Cell::Lstm ? 2 : 1;
  if (!given.states.empty() && given.states.size() != state_count) {
    fail("recurrence: expected {} initial states, got {}", state_count, given.states.size());
  }
  const DType dtype = floating_dtype({projected, given.kernel});
  if (dtype == DType::Float64) fail("recurrence: there is no float64 kernel; cast to float32");
  const std::int64_t width = size.gates() * size.units;
  const Shape state{size.batch, size.units};
  const bool drops_by_gate = given.dropout.defined() && given.dropout.rank() == 3;
  if (drops_by_gate) size.patterns = size.gates();
  const Shape dropout = drops_by_gate ? Shape{size.batch, size.patterns, size.units} : state;
  const Device device = projected.device();
  Tensors states = given.states;
  states.resize(2);
  const Tensor mask = operand("the mask", given.mask, {size.batch, size.steps}, true, device);
  // Only for a wide layer do fewer bytes make up for more casts.
  const Tensor zero = zeros({}, size.units > 128 ? dtype : DType::Float32);
  const Tensors outputs =
      invoke_all(kRecurrence,
                 {operand("the inputs", projected, {size.batch, size.steps, width}, zero, device),
                  operand("the kernel", given.kernel, {size.units, width}, 0.0, device),
                  operand("the bias", given.bias, {width}, 0.0, device),
                  operand("the initial state", states[0], state, 0.0, device),
                  operand("the initial state", states[1], state, 0.0, device), mask,
                  operand("the dropout", given.dropout, dropout, 1.0, device)},
                 size);

  const Tensor last = cast(outputs[recurrence::kLastH], dtype);
  RecurrenceResult result{cast(outputs[recurrence::kSequence], dtype),
                          last,
                          {last, cast(outputs[recurrence::kLastC], dtype)}};
  result.states.resize(state_count);
  // A masked step repeats h, which is the right output unless it is still a given initial state.
  if (given.mask.defined() && (given.zeros_where_masked || !given.states.empty())) {
    const Tensor shown = steps_with_output(mask, given.zeros_where_masked);
    result.sequence = where(expand_dims(shown, -1), result.sequence, 0);
    result.last = where(narrow(shown, 1, size.steps - 1, 1), result.last, 0);
  }
  return result;
}

}  // namespace surefit
