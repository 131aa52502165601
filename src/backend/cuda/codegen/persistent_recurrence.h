#pragma once

// Wide recurrent layers as cooperative launches. See kernels/persistent_recurrence.cuh.

#include <span>
#include <vector>

#include "backend/cuda/codegen/source.h"
#include "backend/cuda/codegen/spread_tiling.h"
#include "fused/recurrent_kernels.h"

namespace surefit::cuda {

struct PersistentLayer {
  const Kernel* kernel;
  SpreadTiling tiling;
};
/// One layer, or two that share the card, as the directions of a bidirectional layer can.
using PersistentLayers = std::vector<PersistentLayer>;

/// Whether the weights of a wide layer fit the card, and that is quicker than time steps are.
bool persists(const OpDef& op, const RecurrenceSize& size, const CudaTarget& target);

/// The launches for those of the stage's layers that persist.
std::vector<PersistentLayers> persistent_launches(const Stage& stage, const CudaTarget& target,
                                                  bool tf32);

/// Returns the bytes of the launch's workspace.
std::int64_t write_persistent_layers(Source& source, std::span<const PersistentLayer> layers);

}  // namespace surefit::cuda
