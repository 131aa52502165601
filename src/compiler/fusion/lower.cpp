#include "compiler/fusion/lower.h"

#include <algorithm>

#include "compiler/fusion/padded_buffers.h"
#include "compiler/fusion/program_writer.h"
#include "compiler/sizes.h"

namespace surefit {
namespace {

using Code = Instruction::Code;

/// The position in a reduction's operand, with the kept axes as rows and the others as columns.
Index reduction_index(const Graph& graph, const Node& node) {
  const Shape& shape = graph.type(node.inputs[0]).shape;
  const Ints strides = contiguous_strides(shape);
  const ReductionSize size = reduction_size(graph, node);
  std::array<std::int64_t, kAxisCount> divisors{1, 1, 1, 1};
  Index index;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const bool reduced = std::ranges::count(node.attrs.as<ReduceAttrs>().axes, axis) > 0;
    const Axis source = reduced ? kColumn : kRow;
    index = index + Index{0,
                          {{source, reduced ? size.columns : size.rows, divisors[source],
                            shape[axis], strides[axis]}}};
    divisors[source] *= shape[axis];
  }
  return index;
}

class Lowering {
 public:
  Lowering(const Graph& graph, const std::vector<ValueId>& members,
           const Materialization& materialization)
      : graph_(graph), members_(members), materialization_(materialization) {}

  std::optional<Kernel> run(const std::function<bool(ValueId)>& is_stored) {
    if (!choose_axes()) return std::nullopt;
    if (kernel_.kind == Kernel::Kind::Gemm) {
      write_operand(kernel_.left, anchor_->inputs[0], kRow, kK);
      write_operand(kernel_.right, anchor_->inputs[1], kK, kColumn);
    }
    if (anchor_ != nullptr) kernel_.members.push_back({anchor_->op, anchor_->site});
    for (const ValueId member : members_) {
      if (const Node& node = node_of(member); &node != anchor_)
        kernel_.members.push_back({node.op, node.site});
      const int value = body_.element(computed(member), own_index(member));
      const std::optional<Index> coordinate = index_of_store(member);
      if (!coordinate) return std::nullopt;
      if (is_stored(member))
        kernel_.body.stores.push_back({member, value, *coordinate, is_per_row(member)});
    }
    for (const auto& [whole, updated] : kernel_.overwrites) {
      // Alone, an update must be lowered whatever it reads. The scheduler then copies the whole.
      if (is_member(whole) ||
          (members_.size() > 1 && std::ranges::count(kernel_.reads(), whole) > 0))
        return std::nullopt;
    }
    return fits_ ? std::optional(std::move(kernel_)) : std::nullopt;
  }

 private:
  const Node& node_of(ValueId member) const { return *graph_.producer(member); }
  bool is_member(ValueId value) const {
    return std::binary_search(members_.begin(), members_.end(), value);
  }
  /// Whether the kernel computes only a member's first operand, and stores that inside the member.
  bool is_partial(ValueId member) const {
    return materialization_.is_padded_buffer[member] || node_of(member).op->kind == OpKind::Update;
  }
  ValueId computed(ValueId member) const {
    return is_partial(member) ? node_of(member).inputs[0] : member;
  }
  Index axis(Axis which) const { return Index::of(which, kernel_.extents[which]); }

  Index matrix_index(Axis first, Axis second) const {
    return (axis(kBatch) * kernel_.extents[first] + axis(first)) * kernel_.extents[second] +
           axis(second);
  }

  bool is_per_row(ValueId member) const {
    return kernel_.reduces && graph_.type(computed(member)).size() == kernel_.extents[kRow];
  }

  /// The element of `member` that belongs to a point of the kernel's axes.
  Index own_index(ValueId member) const { return is_per_row(member) ? axis(kRow) : full_index_; }

  /// Where in its buffer a point's element of `member` is stored.
  std::optional<Index> index_of_store(ValueId member) {
    const Node& node = node_of(member);
    if (materialization_.is_padded_buffer[member])
      return index_in_padded_buffer(graph_, node, own_index(member));
    if (node.op->kind != OpKind::Update) return own_index(member);

    const Shape& whole = graph_.type(member).shape;
    const Shape& part = graph_.type(node.inputs[0]).shape;
    const Ints strides = contiguous_strides(whole);
    const StridedLayout layout(part, strides, 0);
    const std::optional<std::vector<Index>> at = coordinates(own_index(member), layout.sizes());
    const int start = body_.element(node.inputs[2], {});
    if (!at || kernel_.body[start].axes != 0) return std::nullopt;
    kernel_.overwrites.push_back({graph_.storage(node.inputs[1]), member});
    const int axis = node.attrs.as<AxisAttrs>().axis;
    return layout.position(*at) + Index::of(start, whole[axis] - part[axis] + 1) * strides[axis];
  }

  /// A matmul or a reduction sets the axes. Without one, the last member's shape does.
  bool choose_axes() {
    for (const ValueId member : members_) {
      const Node& node = node_of(member);
      if (node.op->kind != OpKind::Matmul && node.op->kind != OpKind::Reduce) continue;
      const bool agrees = anchor_ == nullptr ||
                          (node.op->kind == OpKind::Reduce && anchor_->op->kind == OpKind::Reduce &&
                           reduction_index(graph_, node) == reduction_index(graph_, *anchor_));
      if (!agrees) return false;
      anchor_ = &node;
    }
    if (anchor_ == nullptr) {
      const TensorType& type = graph_.type(computed(members_.back()));
      const auto last = std::find_if(type.shape.rbegin(), type.shape.rend(),
                                     [](std::int64_t size) { return size > 1; });
      const std::int64_t columns = last == type.shape.rend() ? 1 : *last;
      kernel_.extents = {1, type.size() / columns, columns, 1};
    } else if (anchor_->op->kind == OpKind::Matmul) {
      const GemmSize size = gemm_size(graph_, *anchor_);
      kernel_.kind = Kernel::Kind::Gemm;
      kernel_.extents = {size.batch, size.rows, size.columns, size.k_size};
    } else {
      const ReductionSize size = reduction_size(graph_, *anchor_);
      kernel_.extents = {1, size.rows, size.columns, 1};
      kernel_.reduces = true;
      kernel_.across_rows = size.across_rows;
    }
    full_index_ = kernel_.reduces ? reduction_index(graph_, *anchor_) : matrix_index(kRow, kColumn);
    const std::int64_t points =
        kernel_.extents[kBatch] * kernel_.extents[kRow] * kernel_.extents[kColumn];
    return std::all_of(members_.begin(), members_.end(), [&](ValueId member) {
      return graph_.type(computed(member)).size() == points || is_per_row(member);
    });
  }

  void write_operand(Program& program, ValueId operand, Axis first, Axis second) {
    ProgramWriter writer(graph_, program, [&](ValueId value, const Index& index) {
      fits_ = fits_ && !is_member(value);
      return materialization_.is_inlined[value] ? std::nullopt
                                                : std::optional(writer.load(value, index));
    });
    program.result = writer.element(operand, matrix_index(first, second));
  }

  std::optional<int> body_source(ValueId value, const Index& index) {
    if (materialization_.is_inlined[value]) return std::nullopt;
    if (!is_member(value)) return body_.load(value, index);
    if (index != own_index(value) || is_partial(value)) {
      fits_ = false;
      return body_.load(value, index);
    }
    const Node& node = node_of(value);
    const DType dtype = graph_.type(value).dtype;
    if (node.op->kind == OpKind::Matmul)
      return kernel_.body.add({.code = Code::Gemm, .dtype = dtype});
    if (node.op->kind != OpKind::Reduce) return std::nullopt;
    const int operand = body_.element(node.inputs[0], full_index_);
    return kernel_.body.add(
        {.code = Code::Reduce, .dtype = dtype, .op = node.op->scalar, .operands = {operand}});
  }

  const Graph& graph_;
  const std::vector<ValueId>& members_;
  const Materialization& materialization_;
  const Node* anchor_ = nullptr;
  Kernel kernel_;
  Index full_index_;
  ProgramWriter body_{graph_, kernel_.body, [this](ValueId value, const Index& index) {
                        return body_source(value, index);
                      }};
  bool fits_ = true;
};

}  // namespace

std::optional<Kernel> lower(const Graph& graph, const std::vector<ValueId>& members,
                            const Materialization& materialization,
                            const std::function<bool(ValueId)>& is_stored) {
  return Lowering(graph, members, materialization).run(is_stored);
}

}  // namespace surefit
