#pragma once

// The record of an operation. Eager mode, the tape and the compiler all read the same one.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.h"
#include "ir/attrs.h"
#include "ir/scalar_op.h"
#include "surefit/tensor.h"

namespace surefit {

/// How the compiler turns an operation into kernel code.
enum class OpKind : std::uint8_t {
  Elementwise,  ///< `scalar` of its broadcast operands.
  Reshape,      ///< The operand's elements, in the same order.
  View,         ///< The operand read through `view`.
  Pad,          ///< Zeros, with the operand at `starts` and every `steps`-th position on.
  Concatenate,
  Gather,  ///< [outer, size, inner] read at int32 [1 or outer, n], giving [outer, n, inner].
  /// The second operand, with the first written into it along `axis`, starting at the index in the
  /// third, an int32. It takes over the second operand's memory where it can.
  Update,
  Iota,
  RandomBits,
  Permutation,
  Reduce,     ///< `scalar` over `axes`, which are dropped.
  Matmul,     ///< [..., m, k] times [..., k, n], with equal leading axes.
  Composite,  ///< Replaced by `expand` before any kernel is made.
  Native,     ///< Each back end has a kernel of its own, which nothing fuses with.
  Control,    ///< A branch, a loop or a call, whose attributes hold subgraphs.
};

/// Whether fusion cannot see into such an operation, so that its operands and results are stored.
constexpr bool is_opaque(OpKind kind) { return kind == OpKind::Native || kind == OpKind::Control; }

/// Element i of a view is element `offset + dot(strides, i)` of the operand.
struct StridedView {
  Ints strides;
  std::int64_t offset = 0;
};

struct GradArgs {
  const Attrs& attrs;
  const Tensors& inputs;
  const Tensors& outputs;
  /// The gradient of each output. It is undefined for an output that the target does not depend on.
  const Tensors& upstreams;
  const std::vector<bool>& needed;

  const Tensor& input(std::size_t index = 0) const { return inputs[index]; }
  const Tensor& output() const { return outputs[0]; }
  const Tensor& upstream() const { return upstreams[0]; }

  /// Builds the list of gradients from one function for each leading input. A function is called
  /// only if its gradient is needed.
  template <class... Functions>
  Tensors each(const Functions&... functions) const {
    Tensors gradients;
    (gradients.push_back(needed[gradients.size()] ? Tensor(functions()) : Tensor()), ...);
    return gradients;
  }
};

using Types = std::vector<TensorType>;

struct OpDef {
  std::string_view name;
  OpKind kind;
  Types (*infer)(const Types& inputs, const Attrs& attrs);
  /// The gradients of the leading inputs, written with ordinary operations. A gradient may have the
  /// shape that its input was broadcast to, and is then summed. `no_gradient` if nothing flows
  /// through.
  Tensors (*gradient)(const GradArgs& args);
  ScalarOp scalar = ScalarOp::Add;
  StridedView (*view)(const Shape& input, const Attrs& attrs) = nullptr;
  Tensors (*expand)(const Tensors& inputs, const Attrs& attrs) = nullptr;
  /// Used instead where a vendor's library serves the operation.
  Tensors (*expand_for_library)(const Tensors& inputs, const Attrs& attrs) = nullptr;
  /// A native kernel finds each output filled with the input of its number, and changes it there.
  bool in_place = false;
  /// A native kernel gets and gives narrow dtypes as they are, and not widened.
  bool takes_narrow = false;
};

inline constexpr std::nullptr_t no_gradient = nullptr;  // NOLINT(*-identifier-naming)

/// Defines the record `variable`, and lists it in `operation_names`. Records are constants, so a
/// program may use tensors while its own globals are being initialised.
#define SUREFIT_OP(variable, ...)        \
  constexpr OpDef variable{__VA_ARGS__}; \
  const OpListing variable##_listing(variable)

struct OpListing {
  explicit OpListing(const OpDef& listed) noexcept;
  const OpDef* op;
  const OpListing* next;
};

std::vector<std::string_view> operation_names();

// Shape rules that many operations share.
Types same_as_input(const Types& inputs, const Attrs& attrs);
/// The `shape` of the attributes, with the dtype of the first input.
template <Attributes T>
Types shape_from(const Types& inputs, const Attrs& attrs) {
  return {{attrs.as<T>().shape, inputs[0].dtype}};
}

}  // namespace surefit
