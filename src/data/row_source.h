#pragma once

#include <memory>

#include "data/batch_source.h"
#include "train/step_function.h"

namespace surefit {

/// The batches that a resident runner would take from these rows, gathered on the host.
std::shared_ptr<BatchSource> make_row_source(Rows rows, const Batching& batching);

/// The phase's data as a source, whichever form it has.
std::shared_ptr<BatchSource> source_of(const Phase& phase, const Batching& batching);

}  // namespace surefit
