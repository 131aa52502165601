// Element-wise operations, and the patterns among them that ONNX has one operator for.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/dtypes.h"
#include "export/rules.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit::exporting {
namespace {

/// Calls `write` with the operands' names, all in whichever layout saves a transpose.
template <class Write>
void in_one_layout(Translator& t, Operand* result, const Operands& inputs, const Write& write) {
  const bool is_first = std::ranges::any_of(inputs, [&](const Operand* input) {
    return input->rank() == result->rank() && input->is_only_channels_first();
  });
  Names names;
  for (Operand* input : inputs)
    names.push_back(is_first ? t.channels_first(input, result->rank()) : t.plain(input));
  (is_first ? result->channels_first : result->plain) = write(names);
}

/// Python's remainder and quotient. A whole divisor of 0 gives 0.
Name divided(OnnxBuilder& onnx, ScalarOp op, const Names& x, DType dtype) {
  const Name zero = onnx.scalar(0, dtype);
  if (!is_floating(dtype)) {
    const Name is_zero = onnx.add("Equal", {x[1], zero});
    const Name divisor = onnx.add("Where", {is_zero, onnx.scalar(1, dtype), x[1]});
    Name rest = onnx.add("Mod", {x[0], divisor});
    if (op == ScalarOp::Mod) return rest;
    return onnx.add("Where",
                    {is_zero, zero, onnx.add("Div", {onnx.add("Sub", {x[0], rest}), divisor})});
  }
  const Name truncated = onnx.add("Mod", x, {{"fmod", std::int64_t{1}}});
  const Name signs = onnx.add("Mul", {truncated, onnx.add("Sign", {x[1]})});
  Name rest = onnx.add(
      "Where", {onnx.add("Less", {signs, zero}), onnx.add("Add", {truncated, x[1]}), truncated});
  if (op == ScalarOp::Mod) return rest;
  return onnx.add("Round", {onnx.add("Div", {onnx.add("Sub", {x[0], rest}), x[1]})});
}

/// The operands have a dtype that kernels compute in.
Name computed(OnnxBuilder& onnx, ScalarOp op, const Names& x, DType dtype) {
  static const std::map<ScalarOp, const char*> kDirect{
      {ScalarOp::Add, "Add"},      {ScalarOp::Subtract, "Sub"},
      {ScalarOp::Multiply, "Mul"}, {ScalarOp::Divide, "Div"},
      {ScalarOp::Maximum, "Max"},  {ScalarOp::Minimum, "Min"},
      {ScalarOp::Negate, "Neg"},   {ScalarOp::Abs, "Abs"},
      {ScalarOp::Pow, "Pow"},      {ScalarOp::Floor, "Floor"},
      {ScalarOp::Ceil, "Ceil"},    {ScalarOp::Round, "Round"},
      {ScalarOp::Sqrt, "Sqrt"},    {ScalarOp::Exp, "Exp"},
      {ScalarOp::Log, "Log"},      {ScalarOp::Sin, "Sin"},
      {ScalarOp::Cos, "Cos"},      {ScalarOp::Tanh, "Tanh"},

      {ScalarOp::Equal, "Equal"},  {ScalarOp::Less, "Less"},
      {ScalarOp::And, "And"},      {ScalarOp::Or, "Or"},
      {ScalarOp::Select, "Where"}, {ScalarOp::LessEqual, "LessOrEqual"}};
  switch (op) {
    case ScalarOp::NotEqual: return onnx.add("Not", {onnx.add("Equal", x)});
    case ScalarOp::Expm1: return onnx.add("Sub", {onnx.add("Exp", x), onnx.scalar(1, dtype)});
    case ScalarOp::Log1p: return onnx.add("Log", {onnx.add("Add", {x[0], onnx.scalar(1, dtype)})});
    case ScalarOp::Erf:  // Runtimes have it only in float32.
      return dtype == DType::Float32
                 ? onnx.add("Erf", x)
                 : onnx.cast(onnx.add("Erf", {onnx.cast(x[0], DType::Float32)}), dtype);
    case ScalarOp::Mod:
    case ScalarOp::FloorDivide: return divided(onnx, op, x, dtype);
    case ScalarOp::ShiftRight:
      return onnx.cast(
          onnx.add("BitShift", {onnx.cast(x[0], DType::UInt32), onnx.cast(x[1], DType::UInt32)},
                   {{"direction", std::string("RIGHT")}}),
          dtype);
    // Gather refuses an index that is too large, but would count a negative one from the end.
    case ScalarOp::CheckIndex:
      return onnx.add("Where", {onnx.add("Less", {x[0], onnx.scalar(0, dtype)}), x[1], x[0]});
    default: return onnx.add(kDirect.at(op), x);
  }
}

void plain_elementwise(Translator& t, Step& step) {
  const ScalarOp op = step.node().op->scalar;
  const DType given = step.in.back()->dtype;
  const bool is_logic = op == ScalarOp::And || op == ScalarOp::Or;
  const DType dtype = is_logic ? given : held_as(given);
  in_one_layout(t, step.out[0], step.in, [&](Names x) {
    for (std::size_t i = op == ScalarOp::Select ? 1 : 0; dtype != given && i < x.size(); ++i)
      x[i] = t.onnx.cast(x[i], dtype);
    const Name result = computed(t.onnx, op, x, dtype);
    return dtype == given ? result : t.onnx.cast(result, step.out[0]->dtype);
  });
}

/// The float32 [channels] that `factor` holds, if it has one for each of the channels of `x`.
Tensor per_channel(const Operand* factor, const Operand* x) {
  const Tensor& values = factor->constant;
  if (!values.defined() || x->dtype != DType::Float32 || x->rank() < 2 || values.rank() == 0 ||
      values.rank() > x->rank() || values.size() != values.dim(-1) ||
      fixed(x->shape.back()) != values.size())
    return {};
  return reshape(cast(values, DType::Float32), {-1});
}

bool adds_a_bias(Translator& t, Step& step) {
  Operand* x = step.in[0];
  const Tensor bias = per_channel(step.in[1], x);
  if (x->convolution == nullptr || x->readers != 1 || !bias.defined()) return false;
  std::exchange(x->convolution, nullptr)->inputs.push_back(t.onnx.constant(bias));
  step.out[0]->channels_first = x->channels_first;
  return true;
}

/// Outside training, the statistics have been folded into a factor and an offset.
bool normalizes_a_batch(Translator& t, Step& step) {
  const Site* site = step.node().site;
  if (site == nullptr || site->kind != "BatchNormalization" || !step.in[0]->is(kMultiply))
    return false;
  Operand* x = step.in[0]->inputs[0];
  const Tensor factor = per_channel(step.in[0]->inputs[1], x);
  const Tensor offset = per_channel(step.in[1], x);
  if (!factor.defined() || !offset.defined() || (x->rank() > 2 && x->channels_first.empty()))
    return false;
  constexpr double kEpsilon = 1e-5;  // ONNX's default.
  OnnxBuilder& onnx = t.onnx;
  (x->rank() > 2 ? step.out[0]->channels_first : step.out[0]->plain) = onnx.add(
      "BatchNormalization",
      {x->rank() > 2 ? x->channels_first : t.plain(x), onnx.constant(factor), onnx.constant(offset),
       onnx.constant(zeros_like(factor)), onnx.constant(full(factor.shape(), 1 - kEpsilon))});
  return true;
}

void translate_add(Translator& t, Step& step) {
  if (!adds_a_bias(t, step) && !normalizes_a_batch(t, step)) plain_elementwise(t, step);
}

/// A sum that is divided by its number of terms is a mean.
void translate_divide(Translator& t, Step& step) {
  Operand* total = before_reshapes(step.in[0]);
  if (!total->is(kSum) || total->constant.defined() || step.in[1]->rank() != 0)
    return plain_elementwise(t, step);
  Operand* x = total->inputs[0];
  const Ints& axes = total->node->attrs.as<ReduceAttrs>().axes;
  Size count(step.nodes.size(), 1);
  for (const std::int64_t axis : axes) count = each_trace(std::multiplies(), count, x->shape[axis]);
  if (fixed(count) ? step.in[1]->fill() != static_cast<double>(count[0])
                   : step.in[1]->number != count)
    return plain_elementwise(t, step);
  step.out[0]->plain =
      t.reshaped(reduced(t, "ReduceMean", x, axes), total->shape, step.out[0]->shape);
}

/// Runtimes recognise GELU only if it divides by the root of 2.
void translate_erf(Translator& t, Step& step) {
  const Operand* scaled = step.in[0];
  if (scaled->dtype != DType::Float32 || !scaled->is(kMultiply) || scaled->inputs[1]->rank() != 0 ||
      std::abs(scaled->inputs[1]->fill().value_or(0) * std::numbers::sqrt2 - 1) > 1e-7)
    return plain_elementwise(t, step);
  in_one_layout(t, step.out[0], {scaled->inputs[0]}, [&](const Names& x) {
    const Name root = t.onnx.scalar(std::numbers::sqrt2, scaled->dtype);
    return t.onnx.add("Erf", {t.onnx.add("Div", {x[0], root})});
  });
}

void clipped(Translator& t, Operand* result, Operand* x, double low, double high) {
  in_one_layout(t, result, {x}, [&](const Names& names) {
    return t.onnx.add("Clip",
                      {names[0], t.onnx.scalar(low, x->dtype), t.onnx.scalar(high, x->dtype)});
  });
}

bool is_number(const Operand* x) { return x->rank() == 0 && x->constant.defined(); }

/// where(x >= top, top, relu(x)) is a Clip, which runtimes fuse into a convolution.
void translate_where(Translator& t, Step& step) {
  const Operand *test = step.in[0], *top = step.in[1], *rectified = step.in[2];
  if (top->dtype == DType::Float32 && is_number(top) && top->fill() > 0 && rectified->is(kRelu) &&
      test->is(kLessEqual) && is_number(test->inputs[0]) &&
      test->inputs[0]->fill() == top->fill() && test->inputs[1] == rectified->inputs[0])
    return clipped(t, step.out[0], rectified->inputs[0], 0, top->fill().value_or(0));
  plain_elementwise(t, step);
}

void translate_clip(Translator& t, Step& step) {
  if (step.in[0]->dtype != DType::Float32 || !is_number(step.in[1]) || !is_number(step.in[2]))
    return t.expand(step, step.node().op->expand);
  clipped(t, step.out[0], step.in[0], step.in[1]->fill().value_or(0),
          step.in[2]->fill().value_or(0));
}

void translate_activation(Translator& t, Step& step) {
  const OpDef& op = *step.node().op;
  if (step.in[0]->dtype != DType::Float32) return t.expand(step, op.expand);
  const char* name = &op == &kRelu ? "Relu" : &op == &kSigmoid ? "Sigmoid" : "Softplus";
  in_one_layout(t, step.out[0], step.in, [&](const Names& x) { return t.onnx.add(name, x); });
}

void translate_cast(Translator& t, Step& step) {
  // A constant keeps its own dtype for folding, and so cannot stand in for another.
  if (step.in[0]->dtype == step.out[0]->dtype && !step.in[0]->constant.defined()) {
    step.out[0] = step.in[0];
    return;
  }
  in_one_layout(t, step.out[0], step.in,
                [&](const Names& x) { return t.onnx.cast(x[0], step.out[0]->dtype); });
}

}  // namespace

Rule elementwise_rule(const OpDef& op) {
  if (&op == &kAdd) return translate_add;
  if (&op == &kDivide) return translate_divide;
  if (&op == &kWhere) return translate_where;
  if (&op == &kCast) return translate_cast;
  if (&op == &kRelu || &op == &kSigmoid || &op == &kSoftplus) return translate_activation;
  if (op.name == "clip") return translate_clip;
  if (op.kind != OpKind::Elementwise) return nullptr;
  return op.scalar == ScalarOp::Erf ? translate_erf : plain_elementwise;
}

}  // namespace surefit::exporting
