#pragma once

#include <memory>

#include "train/epoch_runner.h"

namespace surefit {

/// A runner for data that is resident on the device: `rows` is the copy of the phase's rows on
/// `options.device`. Each step finds its own batch through a cursor on the device, so the host only
/// says how many steps to run.
std::unique_ptr<EpochRunner> make_resident_runner(const Phase& phase, const Rows& rows,
                                                  const Batching& batching,
                                                  const CompileOptions& options);

}  // namespace surefit
