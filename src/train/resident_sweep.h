#pragma once

#include <memory>

#include "train/sweep.h"

namespace surefit {

/// A sweep over rows that lie on `options.device`. Each step finds its own batch through a cursor
/// on the device, so the host only says how many steps to run. `originals` are the arrays that the
/// rows were copied from.
std::unique_ptr<Sweep> make_resident_sweep(const Task& task, const Rows& rows,
                                           const Tensors& originals, const Batching& batching,
                                           const CompileOptions& options);

}  // namespace surefit
