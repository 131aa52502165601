#include "compiler/spmd/batch_rules.h"

#include <algorithm>

#include "fused/attention.h"
#include "fused/recurrent_kernels.h"
#include "ir/op_table.h"
#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/scatter.h"
#include "ops/winograd.h"

namespace surefit {
namespace {

class BatchRule {
 public:
  using Answer = std::optional<SplitNode>;

  BatchRule(const Graph& graph, const Node& node, std::size_t input, BatchAxis where,
            const BatchRows& rows)
      : graph_(graph), node_(node), input_(input), where_(where), rows_(rows) {
    split_.inputs.resize(node.inputs.size());
    split_.inputs[input] = where;
    split_.attrs = node.attrs;
  }

  Answer apply() {
    switch (node_.op->kind) {
      case OpKind::Elementwise: return elementwise();
      case OpKind::Reshape: return shaped(after_reshape(operand(0), where_, result(), rows_.all));
      case OpKind::View: return view();
      case OpKind::Pad: return placed(result());
      case OpKind::Concatenate: return concatenation();
      case OpKind::Gather: return lookup(false);
      case OpKind::Update: return update();
      case OpKind::Reduce: return reduction();
      case OpKind::Matmul: return product();
      case OpKind::Native: return native();
      default: return std::nullopt;
    }
  }

 private:
  const Shape& operand(std::size_t i) const { return graph_.type(node_.inputs[i]).shape; }
  const Shape& result() const { return graph_.type(node_.outputs[0]).shape; }
  BatchAxis at(std::size_t axis) const { return {static_cast<int>(axis), where_.inner}; }
  BatchAxis widened() const { return at(where_.axis + result().size() - operand(input_).size()); }
  /// Whether so many positions along the split axis hold whole batches.
  bool is_whole(std::int64_t size) const { return size % (rows_.all * where_.inner) == 0; }

  Answer giving(std::optional<BatchAxis> outputs) {
    split_.outputs = outputs;
    return split_;
  }

  /// For an operation whose attributes hold its result's shape.
  template <class T = ShapeAttrs>
  Answer shaped(std::optional<BatchAxis> output) {
    if (!output) return std::nullopt;
    if (const T* whole = split_.attrs.find<T>()) {
      T part = *whole;
      part.shape = rows_.part_of(result(), *output);
      split_.attrs = std::move(part);
    }
    return giving(output);
  }

  Answer elementwise() {
    for (std::size_t i = 0; i < node_.inputs.size(); ++i)
      split_.inputs[i] = before_broadcast(operand(i), result(), widened());
    return giving(widened());
  }

  Answer view() {
    if (const auto* transpose = node_.attrs.find<TransposeAttrs>()) {
      const Ints& order = transpose->order;
      return giving(at(std::ranges::find(order, where_.axis) - order.begin()));
    }
    if (node_.attrs.find<SliceAttrs>() != nullptr) return placed(operand(0));
    if (node_.attrs.find<WindowAttrs>() == nullptr) return shaped(widened());  // A broadcast.
    return where_.axis == 0 ? shaped<WindowAttrs>(where_) : std::nullopt;
  }

  /// A slice or a pad, of which `larger` is the larger side.
  Answer placed(const Shape& larger) {
    const int axis = where_.axis;
    SliceAttrs part = node_.attrs.as<SliceAttrs>();
    std::int64_t& start = part.starts[axis];
    if (part.steps[axis] != 1 || !is_whole(start) || !is_whole(larger[axis]) ||
        !is_whole(result()[axis])) {
      return std::nullopt;
    }
    start = start / rows_.all * rows_.own;
    split_.attrs = std::move(part);
    return shaped<SliceAttrs>(where_);
  }

  Answer concatenation() {
    for (std::size_t i = 0; i < node_.inputs.size(); ++i) {
      if (!is_whole(operand(i)[where_.axis])) return std::nullopt;
      split_.inputs[i] = where_;
    }
    return giving(where_);
  }

  Answer update() {
    if (where_.axis == node_.attrs.as<AxisAttrs>().axis) return std::nullopt;
    split_.inputs[0] = split_.inputs[1] = where_;
    return giving(where_);
  }

  /// A gather of [outer, size, inner] at [1 or outer, n], or its reverse.
  Answer lookup(bool scatters) {
    auto& table = split_.inputs[0];
    auto& indices = split_.inputs[1];
    if (where_.axis == 0) {
      table = where_;
      if (operand(1)[0] != 1) indices = where_;
    } else if (where_.axis == 1 && scatters) {
      table = indices = where_;
      return giving(std::nullopt);
    } else if (where_.axis == 1 && input_ == 0) {
      return std::nullopt;
    }
    return scatters ? shaped(where_) : giving(where_);
  }

  Answer reduction() {
    const Ints& axes = node_.attrs.as<ReduceAttrs>().axes;
    split_.combine = node_.op->scalar;
    if (std::ranges::count(axes, where_.axis) > 0) return giving(std::nullopt);
    return giving(at(where_.axis - (std::ranges::lower_bound(axes, where_.axis) - axes.begin())));
  }

  Answer product() {
    const int last = static_cast<int>(result().size()) - 1;
    if (where_.axis == (input_ == 0 ? last : last - 1)) {
      split_.inputs = {at(last), at(last - 1)};
      return giving(std::nullopt);
    }
    if (where_.axis < last - 1) split_.inputs = {where_, where_};
    return giving(where_);
  }

  /// An operation without a row gets its operands whole.
  Answer native() {
    struct Row {
      const OpDef* op;
      Answer (*apply)(BatchRule& rule);
    };
    static constexpr auto kNativeRules = std::to_array<Row>({
        {&kScatterSum, [](BatchRule& rule) { return rule.lookup(true); }},
        {&kWidenRows,
         [](BatchRule& rule) {
           return rule.split_all_but({1, 2}) ? rule.giving(rule.where_) : std::nullopt;
         }},
        {&kDepthwiseConv, [](BatchRule& rule) { return rule.convolution(); }},
        {&kWinogradConv, [](BatchRule& rule) { return rule.convolution(); }},
        {&kLibraryConv, [](BatchRule& rule) { return rule.convolution(); }},
        {&kFusedAttention, [](BatchRule& rule) { return rule.attention(); }},
    });
    if (is_forward_recurrence(node_.op)) return recurrent({recurrence::kKernel, recurrence::kBias});
    if (is_recurrence(node_.op)) return recurrent({recurrence_gradient::kTransposedKernel});
    const Row* row = find_row(kNativeRules, *node_.op);
    return row != nullptr ? row->apply(*this) : std::nullopt;
  }

  /// Splits every operand along its first axis, but for `shared`. False if the given one is shared,
  /// or is split along another axis.
  bool split_all_but(std::initializer_list<std::size_t> shared) {
    if (where_.axis != 0) return false;
    std::ranges::fill(split_.inputs, where_);
    for (const std::size_t i : shared) split_.inputs[i].reset();
    return split_.inputs[input_].has_value();
  }

  Answer recurrent(std::initializer_list<std::size_t> weights) {
    if (!split_all_but(weights)) return std::nullopt;
    RecurrenceSize size = node_.attrs.as<RecurrenceSize>();
    size.batch = size.batch / rows_.all * rows_.own;
    split_.attrs = size;
    return giving(where_);
  }

  Answer attention() {
    Attention a = node_.attrs.as<Attention>();
    if (a.batch != rows_.all * where_.inner || !split_all_but({Attention::kRandomKey}))
      return std::nullopt;
    a.batch = rows_.own * where_.inner;
    a.first_sample = rows_.first * where_.inner;
    if (a.mask[0] == 1) {
      split_.inputs[Attention::kMask].reset();
    } else {
      a.mask[0] = a.batch;
    }
    split_.attrs = a;
    return giving(where_);
  }

  Answer convolution() {
    using ConvKind = Convolution::ConvKind;
    Convolution c = node_.attrs.as<Convolution>();
    const bool sums = c.kind == ConvKind::KernelGradient;
    const std::size_t kernel = c.kind == ConvKind::Output ? 1 : 0;
    if (!(sums ? split_all_but({}) : split_all_but({kernel}))) return std::nullopt;
    c.input = rows_.part_of(c.input, where_);
    split_.attrs = c;
    return sums ? giving(std::nullopt) : giving(where_);
  }

  const Graph& graph_;
  const Node& node_;
  std::size_t input_;
  BatchAxis where_;
  const BatchRows& rows_;
  SplitNode split_;
};

}  // namespace

std::optional<SplitNode> split_node(const Graph& graph, const Node& node, std::size_t input,
                                    BatchAxis where, const BatchRows& rows) {
  return BatchRule(graph, node, input, where, rows).apply();
}

std::optional<BatchAxis> after_reshape(const Shape& from, BatchAxis where, const Shape& to,
                                       std::int64_t rows) {
  // From one row to the next, in elements, and then in places along each axis from the last.
  std::int64_t inner = where.inner * element_count(from, where.axis + 1, from.size());
  for (int axis = static_cast<int>(to.size()) - 1; axis >= 0; --axis) {
    if (to[axis] % (inner * rows) == 0) return BatchAxis{axis, inner};
    if (inner % to[axis] != 0) break;
    inner /= to[axis];
  }
  return std::nullopt;
}

std::optional<BatchAxis> before_broadcast(const Shape& from, const Shape& to, BatchAxis where) {
  where.axis -= static_cast<int>(to.size() - from.size());
  return where.axis >= 0 && from[where.axis] != 1 ? std::optional(where) : std::nullopt;
}

}  // namespace surefit
