// Matmuls, convolutions, pooling, attention, and the operations of ops/whole.h.

#include <algorithm>
#include <numeric>

#include "export/rules.h"
#include "fused/attention.h"
#include "ops/convolution.h"
#include "ops/records.h"
#include "ops/whole.h"
#include "surefit/ops.h"

namespace surefit::exporting {
namespace {

using std::int64_t;

void translate_matmul(Translator& t, Step& step) {
  // MatMul broadcasts the leading axes itself.
  const auto operand = [&](Operand* x, const Operand* other) {
    const bool repeats =
        x->is(kBroadcast) && !x->constant.defined() && !other->is(kBroadcast) &&
        x->inputs[0]->rank() >= 2 &&
        std::equal(x->shape.end() - 2, x->shape.end(), x->inputs[0]->shape.end() - 2);
    return t.plain(repeats ? x->inputs[0] : x);
  };
  step.out[0]->plain =
      t.onnx.add("MatMul", {operand(step.in[0], step.in[1]), operand(step.in[1], step.in[0])});
}

void translate_softmax(Translator& t, Step& step) {
  step.out[0]->plain =
      t.onnx.add(step.node().op == &kSoftmax ? "Softmax" : "LogSoftmax", {t.plain(step.in[0])},
                 {{"axis", int64_t{step.attrs<AxisAttrs>().axis}}});
}

/// How far the windows reach past the end of an axis of the first trace. It may be negative.
int64_t overhang(const Sliding& sliding, const Operand* image, std::size_t axis) {
  return sliding.spans()[axis] - sliding.before[axis] - image->shape[axis + 1][0];
}

/// Whether the padding depends on the size of an axis that varies.
bool pads_by_size(const Sliding& sliding, const Operand* x) {
  for (std::size_t axis = 0; sliding.padding == Padding::Same && axis < sliding.rank(); ++axis) {
    if (!fixed(x->shape[axis + 1]) && sliding.strides[axis] > 1 && sliding.reach(axis) > 1)
      return true;
  }
  return false;
}

OnnxAttributes window_attributes(const Sliding& sliding, const Operand* x) {
  OnnxAttributes attributes{{"kernel_shape", sliding.taps}, {"strides", sliding.strides}};
  if (std::ranges::max(sliding.dilations) > 1) attributes["dilations"] = sliding.dilations;
  if (pads_by_size(sliding, x)) {
    attributes["auto_pad"] = std::string("SAME_UPPER");
    return attributes;
  }
  Ints pads = sliding.before;
  for (std::size_t axis = 0; axis < sliding.rank(); ++axis)
    pads.push_back(std::max<int64_t>(overhang(sliding, x, axis), 0));
  attributes["pads"] = pads;
  return attributes;
}

/// With the channels first. If the windows leave gaps, it is cut after the last of them, since
/// SAME_UPPER would otherwise come to a negative padding.
Name window_input(Translator& t, const Sliding& sliding, Operand* x) {
  OnnxBuilder& onnx = t.onnx;
  Name input = t.channels_first(x, x->rank());
  for (int64_t axis = 0; pads_by_size(sliding, x) && axis < x->rank() - 2; ++axis) {
    if (sliding.reach(axis) >= sliding.strides[axis]) continue;
    const Name stride = onnx.list({sliding.strides[axis]});
    const Name last = onnx.add("Sub", {t.size(x->shape[axis + 1]), onnx.list({1})});
    const Name start = onnx.add("Mul", {onnx.add("Div", {last, stride}), stride});
    const Name end = onnx.add("Add", {start, onnx.list({sliding.reach(axis)})});
    input = onnx.add("Slice", {input, onnx.list({0}), end, onnx.list({axis + 2})});
  }
  return input;
}

/// From [taps..., channels, filters] to [filters, channels, taps...].
Name kernel_for_onnx(Translator& t, Operand* kernel) {
  std::vector<int> order(kernel->rank());
  std::iota(order.begin() + 2, order.end(), 0);
  order[0] = static_cast<int>(kernel->rank()) - 1;
  order[1] = order[0] - 1;
  if (kernel->constant.defined())
    return t.onnx.constant(transpose(cast(kernel->constant, kernel->dtype), order));
  return t.onnx.add("Transpose", {t.plain(kernel)}, {{"perm", Ints(order.begin(), order.end())}});
}

OnnxAttributes transposed_attributes(const Sliding& sliding, const Operand* result) {
  Ints pads = sliding.before;
  Ints grown;
  for (std::size_t axis = 0; axis < sliding.rank(); ++axis) {
    pads.push_back(std::max<int64_t>(overhang(sliding, result, axis), 0));
    grown.push_back(std::max<int64_t>(-overhang(sliding, result, axis), 0));
  }
  return {{"kernel_shape", sliding.taps},
          {"strides", sliding.strides},
          {"dilations", sliding.dilations},
          {"pads", pads},
          {"output_padding", grown}};
}

void translate_convolution(Translator& t, Step& step) {
  const auto& c = step.attrs<Convolution>();
  if (c.kind == Convolution::ConvKind::KernelGradient) t.refuse("is a kernel's gradient");
  const bool is_forward = c.kind == Convolution::ConvKind::Output;
  Operand *x = step.in[is_forward ? 0 : 1], *result = step.out[0];
  OnnxAttributes attributes =
      is_forward ? window_attributes(c.sliding, x) : transposed_attributes(c.sliding, result);
  attributes["group"] = c.groups;
  const Names inputs{is_forward ? window_input(t, c.sliding, x) : t.channels_first(x, x->rank()),
                     kernel_for_onnx(t, step.in[is_forward ? 1 : 0])};
  result->channels_first = t.onnx.add(is_forward ? "Conv" : "ConvTranspose", inputs, attributes);
  result->convolution = &t.onnx.graph().nodes.back();
}

void pool(Translator& t, Step& step, const char* op, const Sliding& sliding) {
  Operand* x = step.in[0];
  Name input = window_input(t, sliding, x);
  // ONNX Runtime folds a Pad into the pooling after it, where the zeros would no longer count.
  if (x->is(kPad) && op == std::string_view("MaxPool") && !x->inputs[0]->is(kRelu))
    input = t.onnx.add("Max", {input, input});
  step.out[0]->channels_first = t.onnx.add(op, {input}, window_attributes(sliding, x));
}

void translate_max_pool(Translator& t, Step& step) {
  if (step.out[1]->readers > 0) t.refuse("has its gradient taken");
  pool(t, step, "MaxPool", step.attrs<WindowAttrs>().sliding);
}

void translate_whole(Translator& t, Step& step) {
  using Operation = WholeAttrs::Operation;
  OnnxBuilder& onnx = t.onnx;
  const auto& whole = step.attrs<WholeAttrs>();
  const int64_t axis = whole.axis;
  Operand *x = step.in[0], *result = step.out[0];
  switch (whole.operation) {
    case Operation::AveragePool: return pool(t, step, "AveragePool", whole.sliding);
    case Operation::CumulativeSum:
      result->plain = onnx.add("CumSum", {t.plain(x), onnx.scalar(whole.axis, DType::Int64)});
      return;
    case Operation::ArgSort:
      result->plain = onnx.cast(onnx.add("TopK", {t.plain(x), t.size(x->shape[axis])},
                                         {{"axis", axis}, {"largest", int64_t{0}}}, 2)[1],
                                result->dtype);
      return;
    case Operation::BilinearResize: {
      const Sizes& to = result->shape;
      result->channels_first = onnx.add(
          "Resize", {t.channels_first(x, 4), "", "", t.shape({to[0], to[3], to[1], to[2]})},
          {{"mode", std::string("linear")}});
      return;
    }
    case Operation::LayerNormalization:
      result->plain =
          onnx.add("LayerNormalization", {t.plain(x), t.plain(step.in[1]), t.plain(step.in[2])},
                   {{"axis", axis - x->rank()}, {"epsilon", whole.epsilon}});
  }
}

/// With a softmax, and with the mask added, which is the form that runtimes are quickest on.
Tensors attention_for_runtimes(const Tensors& in, const Attrs& attrs) {
  const auto& a = attrs.as<Attention>();
  const auto swap_heads = [](const Tensor& x) { return transpose(x, {0, 2, 1, 3}); };
  Tensor scores =
      matmul(swap_heads(in[Attention::kQuery]), transpose(in[Attention::kKey], {0, 2, 3, 1})) *
      a.scale;
  Tensor seen = a.has_mask ? in[Attention::kMask] : Tensor();
  if (a.causal) {
    const Tensor earlier = arange(a.keys) <= expand_dims(arange(a.queries), 1);
    seen = a.has_mask ? logical_and(seen, earlier) : earlier;
  }
  if (seen.defined()) scores = scores + where(seen, 0.0, Attention::kUnseen);
  const Tensor values = swap_heads(in[Attention::kValue]);
  return {swap_heads(matmul(cast(softmax(scores), values.dtype()), values))};
}

void translate_attention(Translator& t, Step& step) {
  const bool is_plain = step.attrs<Attention>().dropout == 0 && step.out[1]->readers == 0 &&
                        step.out[2]->readers == 0;
  t.expand(step, is_plain ? attention_for_runtimes : kAttention.expand);
}

}  // namespace

Rule network_rule(const OpDef& op) {
  if (&op == &kMatmul) return translate_matmul;
  if (&op == &kSoftmax || &op == &kLogSoftmax) return translate_softmax;
  if (&op == &kConv) return translate_convolution;
  if (&op == &kMaxPool) return translate_max_pool;
  if (&op == &kAttention) return translate_attention;
  return &op == &kWhole ? translate_whole : nullptr;
}

}  // namespace surefit::exporting
