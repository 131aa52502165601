#pragma once

#include "ir/op_def.h"

namespace surefit {

/// The shape rule of element-wise operations: the operands' broadcast, in the last one's dtype.
Types broadcast_rule(const Types& inputs, const Attrs& attrs);

constexpr OpDef elementwise(std::string_view name, ScalarOp scalar,
                            Tensors (*gradient)(const GradArgs&)) {
  return {name, OpKind::Elementwise, broadcast_rule, gradient, scalar};
}

}  // namespace surefit
