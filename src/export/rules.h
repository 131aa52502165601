#pragma once

// How each operation is written with ONNX's operators. A composite without a rule is expanded.

#include "export/translator.h"

namespace surefit::exporting {

using Rule = void (*)(Translator& t, Step& step);

/// Each is null for an operation that belongs to another.
Rule elementwise_rule(const OpDef& op);
Rule layout_rule(const OpDef& op);
Rule network_rule(const OpDef& op);
Rule control_rule(const OpDef& op);
void translate_recurrence(Translator& t, Step& step);

/// Names a constant whose shape or elements differ between the traces, such as a length or a range.
void translate_varying_constant(Translator& t, const Tensors& values, Operand& result);

/// A reduction of `x` by one of ONNX's, which drops the axes.
Name reduced(Translator& t, const std::string& op, Operand* x, const Ints& axes);
/// int64 [count]: 0, 1, 2 and so on.
Name counted(Translator& t, const Size& count);
/// What `x` is a reshape of, or else `x`.
Operand* before_reshapes(Operand* x);

}  // namespace surefit::exporting
