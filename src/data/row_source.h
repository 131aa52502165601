#pragma once

#include <memory>

#include "data/batch_source.h"
#include "data/batching.h"
#include "data/rows.h"

namespace surefit {

/// The batches that a resident runner would take from these rows, gathered on the host.
std::shared_ptr<BatchSource> make_row_source(Rows rows, const Batching& batching);

}  // namespace surefit
