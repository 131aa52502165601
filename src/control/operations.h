#pragma once

// The operations that hold subgraphs. The pass `lower_control` turns them into straight code, or
// into the three that a schedule can run: kIf, kWhile and kRepeat.

#include <functional>

#include "ir/subgraph.h"

namespace surefit {

/// BranchAttrs.
extern const OpDef kIf;
/// LoopAttrs with a condition, whose second carried value counts the iterations.
extern const OpDef kWhile;
/// LoopAttrs of a fixed length. Each result that is not carried gives an output with a row for each
/// iteration.
extern const OpDef kScan;
/// CallAttrs. Its gradient computes the body again.
extern const OpDef kRemat;
/// The same, but all of it runs at one point of the schedule, once all its inputs are there.
extern const OpDef kCallApart;
/// LoopAttrs of a fixed length, which slice nothing and fill their outputs.
extern const OpDef kRepeat;

/// Whether a subgraph is being traced on this thread. No tape sees what happens there, so a
/// gradient of the user's own must go through `with_traced_gradient`.
bool is_in_subgraph();

/// Returns `outputs`, whose gradients `gradient` turns into those of `inputs`. It is traced now,
/// and may leave some of its results undefined.
Tensors with_traced_gradient(const Tensors& inputs, const Tensors& outputs,
                             const std::function<Tensors(const Tensors& upstreams)>& gradient);

}  // namespace surefit
