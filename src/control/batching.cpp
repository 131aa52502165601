#include "control/batching.h"

#include <utility>

#include "ir/dispatch.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/windows.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

Ints behind_first_axis(Ints axes) {
  for (std::int64_t& axis : axes) ++axis;
  return axes;
}

/// Its rules return the elements in their order, in any shape.
class Batcher {
 public:
  Batcher(const Graph& graph, const Node& node, Tensors inputs, const std::vector<bool>& is_stacked,
          std::int64_t length)
      : node_(node),
        shape_(graph.type(node.outputs[0]).shape),
        inputs_(std::move(inputs)),
        is_stacked_(is_stacked),
        length_(length) {}

  Tensor run() const {
    const Tensor elements = by_rule();
    return elements.defined() ? reshape(elements, stacked(shape_)) : elements;
  }

 private:
  Shape stacked(const Shape& row) const { return joined({{length_}, row}); }
  Tensor call(const Tensors& inputs, const Attrs& attrs) const {
    return invoke(*node_.op, inputs, attrs);
  }

  /// The inputs, such that they broadcast against each other as their rows did.
  Tensors aligned() const {
    Tensors inputs = inputs_;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_stacked_[i]) continue;
      Shape shape = inputs[i].shape();
      shape.insert(shape.begin() + 1, shape_.size() + 1 - shape.size(), 1);
      inputs[i] = reshape(inputs[i], shape);
    }
    return inputs;
  }

  /// The inputs, each with the first axis.
  Tensors all_stacked() const {
    Tensors inputs = inputs_;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_stacked_[i]) inputs[i] = broadcast_to(inputs[i], stacked(inputs[i].shape()));
    }
    return inputs;
  }

  Tensor by_rule() const {
    const OpDef& op = *node_.op;
    const Attrs& attrs = node_.attrs;
    if (op.kind == OpKind::Native || op.kind == OpKind::Update || node_.outputs.size() > 1)
      return {};
    if (op.kind == OpKind::Matmul) return product();
    if (op.kind == OpKind::Gather) return gather();
    if (attrs.find<ShapeAttrs>() != nullptr) {
      if (op.kind == OpKind::View) return broadcast_to(aligned()[0], stacked(shape_));
      return op.kind == OpKind::Reshape ? inputs_[0] : Tensor();
    }
    if (const auto* along = attrs.find<AxisAttrs>())
      return call(all_stacked(), AxisAttrs{along->axis + 1});
    if (const auto* reduce = attrs.find<ReduceAttrs>())
      return call(inputs_, ReduceAttrs{behind_first_axis(reduce->axes)});
    if (const auto* swap = attrs.find<TransposeAttrs>())
      return call(inputs_, TransposeAttrs{joined({{0}, behind_first_axis(swap->order)})});
    if (const auto* part = attrs.find<SliceAttrs>()) {
      return call(inputs_, SliceAttrs{stacked(part->shape), joined({{0}, part->starts}),
                                      joined({{1}, part->steps})});
    }
    if (const auto* convolution = attrs.find<Convolution>()) return convolve(*convolution);
    const bool has_no_axes = op.infer == same_as_input || op.infer == broadcast_rule;
    if (op.kind == OpKind::Elementwise || (has_no_axes && attrs.empty()))
      return call(aligned(), attrs);
    return {};
  }

  Tensor product() const {
    if (shape_.size() == 2 && !is_stacked_[1]) return matmul(inputs_[0], inputs_[1]);
    return call(all_stacked(), node_.attrs);
  }

  Tensor gather() const {
    const std::int64_t outer = shape_[0];
    const std::int64_t count = shape_[1];
    if (!is_stacked_[0]) {
      const Tensor indices = transpose(inputs_[1], {1, 0, 2});
      const Tensor rows =
          call({inputs_[0], reshape(indices, {indices.dim(0), length_ * count})}, {});
      return transpose(reshape(rows, {outer, length_, count, shape_[2]}), {1, 0, 2, 3});
    }
    const Tensor tables = reshape(inputs_[0], {length_ * outer, inputs_[0].dim(2), shape_[2]});
    const Tensor indices = broadcast_to(inputs_[1], {length_, outer, count});
    return call({tables, reshape(indices, {length_ * outer, count})}, {});
  }

  Tensor convolve(Convolution convolution) const {
    if (convolution.kind != Convolution::ConvKind::Output || is_stacked_[1]) return {};
    convolution.input[0] *= length_;
    return call({reshape(inputs_[0], convolution.input), inputs_[1]}, convolution);
  }

  const Node& node_;
  const Shape& shape_;  ///< Of one row of the output.
  Tensors inputs_;
  const std::vector<bool>& is_stacked_;
  std::int64_t length_;
};

}  // namespace

Tensor batched(const Graph& graph, const Node& node, Tensors inputs,
               const std::vector<bool>& is_stacked, std::int64_t length) {
  return Batcher(graph, node, std::move(inputs), is_stacked, length).run();
}

}  // namespace surefit
