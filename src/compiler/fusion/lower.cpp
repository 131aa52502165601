#include "compiler/fusion/lower.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/fusion/padded_buffers.h"
#include "compiler/fusion/program_writer.h"
#include "compiler/sizes.h"

namespace surefit {
namespace {

using Code = Instruction::Code;
using Extents = std::array<std::int64_t, kAxisCount>;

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
    const std::int64_t extent = reduced ? size.columns : size.rows;
    index.add({0, {{source, extent, divisors[source], shape[axis], 1}}}, strides[axis]);
    divisors[source] *= shape[axis];
  }
  return index;
}

/// The row-major position in a matrix of the batch, over two of a kernel's axes.
Index matrix_index(const Extents& extents, Axis first, Axis second) {
  Index index = Index::of(second, extents[second]);
  index.add(Index::of(first, extents[first]), extents[second]);
  index.add(Index::of(kBatch, extents[kBatch]), extents[first] * extents[second]);
  return index;
}

Extents gemm_extents(const GemmSize& size, std::int64_t reduced_parts) {
  if (reduced_parts == 0) return {size.batch, size.rows, size.columns, size.k_size};
  return {reduced_parts, size.columns, size.rows / reduced_parts, size.k_size};
}

/// Into how many parts `reduction` cuts the rows of a matmul's result, if it reduces each part's
/// rows and keeps the columns. Otherwise 0.
std::int64_t reduced_parts(const Graph& graph, const Node& reduction, const GemmSize& size) {
  const ReductionSize reduced = reduction_size(graph, reduction);
  const std::int64_t parts = size.rows / reduced.columns;
  if (size.batch != 1 || parts * reduced.columns != size.rows ||
      parts * size.columns != reduced.rows)
    return 0;
  Index index = Index::of(kColumn, reduced.columns) * size.columns;
  index.add({0, {{kRow, reduced.rows, 1, size.columns, 1}}}, 1);
  index.add({0, {{kRow, reduced.rows, size.columns, parts, 1}}}, reduced.columns * size.columns);
  return index == reduction_index(graph, reduction) ? parts : 0;
}

/// The value that a kernel computes for a member. For a padded buffer or an update that is only the
/// first operand, which it stores inside the member.
ValueId computed_for(const Graph& graph, const Materialization& materialization, ValueId member) {
  const Node& node = *graph.producer(member);
  const bool is_partial =
      materialization.is_padded_buffer[member] || node.op->kind == OpKind::Update;
  return is_partial ? node.inputs[0] : member;
}

struct KernelAxes {
  const Node* anchor = nullptr;  ///< The matmul or reduction that sets them.
  Extents extents{};
  bool reduces = false;
  bool across_rows = false;
};

/// A matmul, reductions, or both set the axes. Without any, the last member's shape does.
std::optional<KernelAxes> choose_axes(const Graph& graph, const std::vector<ValueId>& members,
                                      const Materialization& materialization) {
  const auto reduce_alike = [&](const Node& a, const Node& b) {
    if (a.op->kind != OpKind::Reduce || b.op->kind != OpKind::Reduce) return false;
    return (graph.type(a.inputs[0]).shape == graph.type(b.inputs[0]).shape &&
            a.attrs.as<ReduceAttrs>().axes == b.attrs.as<ReduceAttrs>().axes) ||
           reduction_index(graph, a) == reduction_index(graph, b);
  };
  const Node* product = nullptr;
  const Node* reduction = nullptr;
  for (const ValueId member : members) {
    const Node& node = *graph.producer(member);
    if (node.op->kind != OpKind::Matmul && node.op->kind != OpKind::Reduce) continue;
    const Node* before =
        std::exchange(node.op->kind == OpKind::Matmul ? product : reduction, &node);
    if (before != nullptr && !reduce_alike(node, *before)) return std::nullopt;
  }
  const Node* anchor = product != nullptr ? product : reduction;
  KernelAxes axes{anchor};
  if (anchor == nullptr) {
    const TensorType& type = graph.type(computed_for(graph, materialization, members.back()));
    const auto last = std::find_if(type.shape.rbegin(), type.shape.rend(),
                                   [](std::int64_t size) { return size > 1; });
    const std::int64_t columns = last == type.shape.rend() ? 1 : *last;
    axes.extents = {1, type.size() / columns, columns, 1};
  } else if (reduction == nullptr) {
    axes.extents = gemm_extents(gemm_size(graph, *product), 0);
  } else if (product != nullptr) {
    if (!materialization.is_in_large_tiles[product->outputs[0]]) return std::nullopt;
    const GemmSize size = gemm_size(graph, *product);
    const std::int64_t parts = reduced_parts(graph, *reduction, size);
    if (parts == 0) return std::nullopt;
    axes = {product, gemm_extents(size, parts), true, true};
  } else {
    const ReductionSize size = reduction_size(graph, *anchor);
    axes = {anchor, {1, size.rows, size.columns, 1}, true, size.across_rows};
  }
  const std::int64_t points = axes.extents[kBatch] * axes.extents[kRow] * axes.extents[kColumn];
  const bool all_fit = std::ranges::all_of(members, [&](ValueId member) {
    const std::int64_t size = elements_of(graph, computed_for(graph, materialization, member));
    return size == points || (axes.reduces && size == axes.extents[kBatch] * axes.extents[kRow]);
  });
  return all_fit ? std::optional(axes) : std::nullopt;
}

class Lowering {
 public:
  Lowering(const Graph& graph, const std::vector<ValueId>& members,
           const Materialization& materialization, const KernelAxes& axes, int most_instructions)
      : graph_(graph),
        members_(members),
        materialization_(materialization),
        most_instructions_(most_instructions),
        anchor_(axes.anchor),
        kernel_{.kind = anchor_ != nullptr && anchor_->op->kind == OpKind::Matmul
                            ? Kernel::Kind::Gemm
                            : Kernel::Kind::Loop,
                .extents = axes.extents,
                .reduces = axes.reduces,
                .across_rows = axes.across_rows},
        full_index_(!axes.reduces        ? matrix_index(axes.extents, kRow, kColumn)
                    : is_reducing_gemm() ? matrix_index(axes.extents, kColumn, kRow)
                                         : reduction_index(graph, *anchor_)),
        row_index_(axes.reduces ? Index::of(kRow, axes.extents[kRow]) +
                                      Index::of(kBatch, axes.extents[kBatch]) * axes.extents[kRow]
                                : Index()) {}

  std::optional<Kernel> run() {
    constexpr std::size_t kUsualInstructions = 10;
    kernel_.body.instructions.reserve(kUsualInstructions * members_.size());
    kernel_.body.stores.reserve(members_.size());
    kernel_.members.reserve(members_.size());
    if (anchor_ != nullptr) kernel_.members.push_back({anchor_->op, anchor_->site});
    for (const ValueId member : members_) {
      if (const Node& node = node_of(member); &node != anchor_)
        kernel_.members.push_back({node.op, node.site});
      const int value = body_.element(computed(member), own_index(member));
      std::optional<Index> coordinate = index_of_store(member);
      if (!coordinate || has_failed()) return std::nullopt;
      kernel_.body.stores.push_back({member, value, std::move(*coordinate), is_per_row(member)});
    }
    const auto is_other_reduction = [](const Instruction& each) {
      return each.code == Code::Reduce && each.dtype != DType::Float32;
    };
    if (is_reducing_gemm() &&
        (!kernel_.body.needs_one_pass() ||
         std::ranges::any_of(kernel_.body.instructions, is_other_reduction))) {
      return std::nullopt;
    }
    for (const auto& [whole, updated] : kernel_.overwrites) {
      // Alone, an update must be lowered whatever it reads. The scheduler then copies the whole.
      if (is_member(whole) ||
          (members_.size() > 1 && std::ranges::count(kernel_.reads(), whole) > 0))
        return std::nullopt;
    }
    return std::move(kernel_);
  }

 private:
  const Node& node_of(ValueId member) const { return *graph_.producer(member); }
  bool is_member(ValueId value) const {
    return std::binary_search(members_.begin(), members_.end(), value);
  }
  ValueId computed(ValueId member) const { return computed_for(graph_, materialization_, member); }
  bool has_failed() const { return !fits_ || kernel_.body.size() > most_instructions_; }

  bool is_reducing_gemm() const { return kernel_.reduces && kernel_.kind == Kernel::Kind::Gemm; }

  bool is_per_row(ValueId member) const {
    return kernel_.reduces &&
           elements_of(graph_, computed(member)) == kernel_.extents[kBatch] * kernel_.extents[kRow];
  }

  /// Whether `index` is the element of `member` in the first column of a point's row, which a
  /// variance measures from. A GEMM keeps its results there.
  bool is_in_first_column(ValueId member, const Index& index) const {
    if (!is_reducing_gemm() || is_per_row(member)) return false;
    Index first = full_index_;
    std::erase_if(first.terms, [](const Term& term) { return term.source == kColumn; });
    return index == first;
  }

  /// The element of `member` that belongs to a point of the kernel's axes.
  const Index& own_index(ValueId member) const {
    return is_per_row(member) ? row_index_ : full_index_;
  }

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

  std::optional<int> body_source(ValueId value, const Index& index) {
    // The kernel will be thrown away, and a load is the quickest way out.
    if (has_failed()) return body_.load(value, index);
    if (materialization_.is_inlined[value]) return std::nullopt;
    if (!is_member(value)) return body_.load(value, index);
    const bool is_first = index != own_index(value) && is_in_first_column(value, index);
    if ((index != own_index(value) && !is_first) || computed(value) != value) {
      fits_ = false;
      return body_.load(value, index);
    }
    const Node& node = node_of(value);
    const DType dtype = graph_.type(value).dtype;
    if (node.op->kind == OpKind::Matmul)
      return body_.add({.code = is_first ? Code::FirstGemm : Code::Gemm, .dtype = dtype});
    if (node.op->kind != OpKind::Reduce) return std::nullopt;
    const int operand = body_.element(node.inputs[0], full_index_);
    return body_.add(
        {.code = Code::Reduce, .dtype = dtype, .op = node.op->scalar, .operands = {operand}});
  }

  const Graph& graph_;
  const std::vector<ValueId>& members_;
  const Materialization& materialization_;
  int most_instructions_;
  const Node* anchor_;
  Kernel kernel_;
  Index full_index_, row_index_;
  ProgramWriter body_{graph_, kernel_.body, [this](ValueId value, const Index& index) {
                        return body_source(value, index);
                      }};
  bool fits_ = true;
};

}  // namespace

bool share_axes(const Graph& graph, const std::vector<ValueId>& members,
                const Materialization& materialization) {
  return choose_axes(graph, members, materialization).has_value();
}

std::optional<Kernel> lower(const Graph& graph, const std::vector<ValueId>& members,
                            const Materialization& materialization, int most_instructions) {
  const std::optional<KernelAxes> axes = choose_axes(graph, members, materialization);
  if (!axes) return std::nullopt;
  return Lowering(graph, members, materialization, *axes, most_instructions).run();
}

Kernel lower_operands(const Graph& graph, const Node& product,
                      const Materialization& materialization, std::int64_t reduced_parts) {
  Kernel kernel{.kind = Kernel::Kind::Gemm,
                .extents = gemm_extents(gemm_size(graph, product), reduced_parts)};
  const auto write = [&](Program& program, ValueId operand, const Index& position) {
    ProgramWriter writer(graph, program, [&](ValueId value, const Index& index) {
      return materialization.is_inlined[value] ? std::nullopt
                                               : std::optional(writer.load(value, index));
    });
    program.result = writer.element(operand, position);
  };
  if (reduced_parts == 0) {
    write(kernel.left, product.inputs[0], matrix_index(kernel.extents, kRow, kK));
    write(kernel.right, product.inputs[1], matrix_index(kernel.extents, kK, kColumn));
  } else {
    Extents for_all_parts = kernel.extents;
    for_all_parts[kBatch] = 1;
    write(kernel.left, product.inputs[1], matrix_index(for_all_parts, kK, kRow));
    write(kernel.right, product.inputs[0], matrix_index(kernel.extents, kColumn, kK));
  }
  return kernel;
}

}  // namespace surefit
