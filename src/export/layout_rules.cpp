// Operations that rearrange, pick or reduce elements.

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/dtypes.h"
#include "export/rules.h"
#include "ops/indexing.h"
#include "ops/records.h"
#include "ops/scatter.h"

namespace surefit::exporting {
namespace {

using std::int64_t;

/// A step that works in either layout keeps the one that its operand has.
struct Layout {
  Layout(Translator& t, Step& step)
      : is_first(step.in[0]->is_only_channels_first()),
        rank(step.in[0]->rank()),
        input(is_first ? step.in[0]->channels_first : t.plain(step.in[0])),
        output(is_first ? step.out[0]->channels_first : step.out[0]->plain) {}

  int64_t at(int64_t axis) const { return is_first ? axis_among_channels_first(axis, rank) : axis; }

  bool is_first;
  int64_t rank;
  Name input;
  Name& output;
};

/// For operators that runtimes have only in the dtypes that kernels compute in.
template <class Write>
Name widely(OnnxBuilder& onnx, const Name& x, DType dtype, const Write& write) {
  return held_as(dtype) == dtype ? write(x) : onnx.cast(write(onnx.cast(x, held_as(dtype))), dtype);
}

bool have_same_rows(const Sizes& a, const Sizes& b) {
  return !a.empty() && a.size() == b.size() && std::equal(a.begin(), a.end() - 1, b.begin());
}

void translate_reshape(Translator& t, Step& step) {
  Operand* x = before_reshapes(step.in[0]);
  Operand* result = step.out[0];
  if (x->shape == result->shape) {
    step.out[0] = x;
    return;
  }
  // A matmul was traced with its leading axes joined, which MatMul does not need.
  if (x->is(kMatmul) && x->rank() == 2 && x->readers == 1 && !x->constant.defined()) {
    Operand* left = before_reshapes(x->inputs[0]);
    if (have_same_rows(left->shape, result->shape) && result->shape.back() == x->shape.back()) {
      result->plain = t.onnx.add("MatMul", {t.plain(left), t.plain(x->inputs[1])});
      return;
    }
  }
  result->plain = t.reshaped(t.plain(x), x->shape, result->shape);
}

void translate_transpose(Translator& t, Step& step) {
  Operand *x = step.in[0], *result = step.out[0];
  Ints order = step.attrs<TransposeAttrs>().order;
  if (x->rank() > 2 && order == from_channels_first(x->rank())) {
    result->channels_first = t.plain(x);
  } else if (x->rank() > 2 && order == to_channels_first(x->rank())) {
    result->plain = t.channels_first(x, x->rank());
  } else {
    result->plain = t.onnx.add("Transpose", {t.plain(x)}, {{"perm", order}});
  }
}

void translate_broadcast(Translator& t, Step& step) {
  step.out[0]->plain = t.onnx.add("Expand", {t.plain(step.in[0]), t.shape(step.out[0]->shape)});
}

Size slice_field(const Step& step, Ints SliceAttrs::*field, int64_t axis) {
  return step.size<SliceAttrs>([&](const SliceAttrs& each) { return (each.*field)[axis]; });
}

/// The end of a slice of `count` elements, as Slice takes it.
Size end_of_slice(const Size& start, const Size& count, int64_t stride, const Size& length) {
  const auto past = [&](int64_t first, int64_t taken) {
    return first + (taken - 1) * stride + (stride > 0 ? 1 : -1);
  };
  Size end = each_trace(past, start, count);
  if (stride < 0) {
    const bool takes_all = std::ranges::max(end) + 1 + stride < 0;
    return takes_all ? Size(end.size(), std::numeric_limits<int64_t>::min()) : end;
  }
  // With a stride, the last element is not always as far from the end of the axis.
  const auto [least, most] = std::ranges::minmax(each_trace(std::minus(), length, end));
  if (fixed(length) || most - least >= stride) return end;
  return Size(end.size(), least == 0 ? std::numeric_limits<int64_t>::max() : -least);
}

void translate_slice(Translator& t, Step& step) {
  const Layout layout(t, step);
  Sizes starts, ends;
  Ints axes, strides, exact(layout.rank, 0);
  for (int64_t axis = 0; axis < layout.rank; ++axis) {
    const Size &length = step.in[0]->shape[axis], &count = step.out[0]->shape[axis];
    const Size start = slice_field(step, &SliceAttrs::starts, axis);
    const std::optional<int64_t> stride = fixed(slice_field(step, &SliceAttrs::steps, axis));
    if (!stride) t.refuse("has a stride that changes with the size of an input");
    if (count == length && stride == 1) continue;
    const Size from_end = each_trace(std::minus(), start, length);
    starts.push_back(!fixed(start) && fixed(from_end) ? from_end : start);
    ends.push_back(end_of_slice(start, count, *stride, length));
    axes.push_back(layout.at(axis));
    strides.push_back(*stride);
    if (fixed(count) && !fixed(length)) exact[axes.back()] = count[0];
  }
  layout.output = t.onnx.add("Slice", {layout.input, t.shape(starts), t.shape(ends),
                                       t.onnx.list(axes), t.onnx.list(strides)});
  // Later steps count on this many elements, so a shorter input has to fail.
  if (std::ranges::max(exact) > 0)
    layout.output = t.onnx.add("Reshape", {layout.output, t.onnx.list(exact)});
}

void translate_pad(Translator& t, Step& step) {
  const Layout layout(t, step);
  Sizes widths(2 * layout.rank);
  for (int64_t axis = 0; axis < layout.rank; ++axis) {
    if (fixed(slice_field(step, &SliceAttrs::steps, axis)) != 1)
      t.refuse("puts zeros between elements, as a gradient does");
    const Size& before = widths[layout.at(axis)] = slice_field(step, &SliceAttrs::starts, axis);
    widths[layout.rank + layout.at(axis)] =
        each_trace([](int64_t all, int64_t own, int64_t first) { return all - own - first; },
                   step.out[0]->shape[axis], step.in[0]->shape[axis], before);
  }
  layout.output = widely(t.onnx, layout.input, step.in[0]->dtype, [&](const Name& x) {
    return t.onnx.add("Pad", {x, t.shape(widths)});
  });
}

void translate_concatenate(Translator& t, Step& step) {
  const Layout layout(t, step);
  Names parts;
  for (Operand* part : step.in)
    parts.push_back(layout.is_first ? t.channels_first(part, layout.rank) : t.plain(part));
  layout.output = t.onnx.add("Concat", parts, {{"axis", layout.at(step.attrs<AxisAttrs>().axis)}});
}

void translate_range(Translator& t, Step& step) {
  step.out[0]->plain = t.onnx.cast(counted(t, step.out[0]->shape[0]), step.out[0]->dtype);
}

/// int64 [outer, count, 1], from int32 [outer, count].
Name index_column(Translator& t, Operand* indices) {
  return t.onnx.add("Unsqueeze", {t.onnx.cast(t.plain(indices), DType::Int64), t.onnx.list({2})});
}

void translate_gather(Translator& t, Step& step) {
  OnnxBuilder& onnx = t.onnx;
  const Name table = t.plain(step.in[0]);
  step.out[0]->plain =
      fixed(step.in[1]->shape[0]) == 1
          ? onnx.add("Gather", {table, onnx.add("Squeeze", {t.plain(step.in[1]), onnx.list({0})})},
                     {{"axis", int64_t{1}}})
          : onnx.add("GatherND", {table, index_column(t, step.in[1])},
                     {{"batch_dims", int64_t{1}}});
}

Name scattered(Translator& t, const Name& table, Operand* updates, Operand* indices,
               ScatterMode mode) {
  // In the order of ScatterMode.
  static constexpr std::array kReductions{"none", "add", "mul", "max", "min"};
  const Name places = t.onnx.add("Expand", {index_column(t, indices), t.shape(updates->shape)});
  return t.onnx.add(
      "ScatterElements", {table, places, t.plain(updates)},
      {{"axis", int64_t{1}}, {"reduction", std::string(kReductions[static_cast<int>(mode)])}});
}

void translate_scatter(Translator& t, Step& step) {
  step.out[0]->plain = widely(t.onnx, t.plain(step.in[0]), step.in[0]->dtype, [&](const Name& x) {
    return scattered(t, x, step.in[1], step.in[2], step.attrs<ScatterAttrs>().mode);
  });
}

void translate_scatter_sum(Translator& t, Step& step) {
  Operand* result = step.out[0];
  const Name zeros =
      t.onnx.add("Expand", {t.onnx.scalar(0, result->dtype), t.shape(result->shape)});
  result->plain = scattered(t, zeros, step.in[0], step.in[1], ScatterMode::Add);
}

void translate_update(Translator& t, Step& step) {
  OnnxBuilder& onnx = t.onnx;
  const int64_t axis = step.attrs<AxisAttrs>().axis;
  const auto part = [&](const Name& from, const Name& to) {
    return onnx.add("Slice", {t.plain(step.in[1]), from, to, onnx.list({axis})});
  };
  const Name start =
      onnx.add("Reshape", {onnx.cast(t.plain(step.in[2]), DType::Int64), onnx.list({1})});
  const Name end = onnx.add("Add", {start, t.size(step.in[0]->shape[axis])});
  step.out[0]->plain = onnx.add("Concat",
                                {part(onnx.list({0}), start), t.plain(step.in[0]),
                                 part(end, onnx.list({std::numeric_limits<int64_t>::max()}))},
                                {{"axis", axis}});
}

void translate_reduction(Translator& t, Step& step) {
  const ScalarOp op = step.node().op->scalar;
  step.out[0]->plain = reduced(t,
                               op == ScalarOp::Add        ? "ReduceSum"
                               : op == ScalarOp::Multiply ? "ReduceProd"
                               : op == ScalarOp::Maximum  ? "ReduceMax"
                                                          : "ReduceMin",
                               step.in[0], step.attrs<ReduceAttrs>().axes);
}

}  // namespace

Operand* before_reshapes(Operand* x) {
  while (x->is(kReshape) && !x->constant.defined()) x = x->inputs[0];
  return x;
}

Name counted(Translator& t, const Size& count) {
  OnnxBuilder& onnx = t.onnx;
  return onnx.add("Range", {onnx.scalar(0, DType::Int64), onnx.add("Squeeze", {t.size(count)}),
                            onnx.scalar(1, DType::Int64)});
}

Name reduced(Translator& t, const std::string& op, Operand* x, const Ints& axes) {
  OnnxBuilder& onnx = t.onnx;
  const OnnxAttributes drops{{"keepdims", int64_t{0}}};
  Ints spatial(std::max<int64_t>(x->rank() - 2, 0));
  std::iota(spatial.begin(), spatial.end(), 1);
  if (axes != spatial || x->channels_first.empty())
    return onnx.add(op, {t.plain(x), onnx.list(axes)}, drops);
  if (x->dtype == DType::Float32 && (op == "ReduceMean" || op == "ReduceMax")) {
    const char* pool = op == "ReduceMean" ? "GlobalAveragePool" : "GlobalMaxPool";
    return onnx.add("Flatten", {onnx.add(pool, {x->channels_first})});
  }
  std::iota(spatial.begin(), spatial.end(), 2);
  return onnx.add(op, {x->channels_first, onnx.list(spatial)}, drops);
}

Rule layout_rule(const OpDef& op) {
  if (&op == &kTranspose) return translate_transpose;
  if (&op == &kBroadcast) return translate_broadcast;
  if (&op == &kSlice) return translate_slice;
  if (&op == &kScatter) return translate_scatter;
  if (&op == &kScatterSum) return translate_scatter_sum;
  switch (op.kind) {
    case OpKind::Reshape: return translate_reshape;
    case OpKind::Pad: return translate_pad;
    case OpKind::Concatenate: return translate_concatenate;
    case OpKind::Gather: return translate_gather;
    case OpKind::Update: return translate_update;
    case OpKind::Iota: return translate_range;
    case OpKind::Reduce: return translate_reduction;
    default: return nullptr;
  }
}

}  // namespace surefit::exporting
