#include "backend/cuda/codegen/persistent_recurrence.h"

#include <algorithm>

#include "backend/cuda/codegen/writers.h"

namespace surefit::cuda {
namespace {

/// Whether there is one does not depend on the batch, which replicas share out later.
std::optional<SpreadTiling> spread_tiling(const OpDef& op, const RecurrenceSize& size,
                                          const CudaTarget& target) {
  if (target.architecture() < 80 || !target.cooperates() || size.patterns > 1) return std::nullopt;
  const std::int64_t results = is_forward_recurrence(&op) ? size.gates() : 1;
  return choose_spread_tiling({size.batch, size.units, size.gates() / results, results, size.steps},
                              target);
}

std::optional<SpreadTiling> spread_tiling(const Kernel& kernel, const CudaTarget& target) {
  return spread_tiling(*kernel.op, kernel.attrs.as<RecurrenceSize>(), target);
}

bool beats_time_steps(const SpreadTiling& tiling, const CudaTarget& target) {
  return estimated_cycles(tiling, target) < estimated_cycles_apart(tiling.size, target);
}

/// Both on half of the card each, if that ends sooner than one after the other.
std::optional<PersistentLayers> side_by_side(const PersistentLayer& first,
                                             const PersistentLayer& second,
                                             const CudaTarget& target) {
  const CudaTarget half(target.architecture(), static_cast<int>(target.multiprocessors() / 2));
  const double in_turn =
      estimated_cycles(first.tiling, target) + estimated_cycles(second.tiling, target);
  PersistentLayers both;
  for (const Kernel* kernel : {first.kernel, second.kernel}) {
    const std::optional<SpreadTiling> tiling = spread_tiling(*kernel, half);
    if (!tiling || estimated_cycles(*tiling, half) >= in_turn) return std::nullopt;
    both.push_back({kernel, *tiling});
  }
  return both;
}

}  // namespace

bool persists(const OpDef& op, const RecurrenceSize& size, const CudaTarget& target) {
  const std::optional<SpreadTiling> tiling = spread_tiling(op, size, target);
  return tiling && beats_time_steps(*tiling, target);
}

std::vector<PersistentLayers> persistent_launches(const Stage& stage, const CudaTarget& target,
                                                  bool tf32) {
  std::vector<PersistentLayers> launches;
  for (const Kernel& kernel : stage) {
    // A layer has kept its 16 bits only because it persists, and it has no other kernel.
    if (!is_wide_recurrence(kernel) || !(tf32 || kernel.op->takes_narrow)) continue;
    const std::optional<SpreadTiling> tiling = spread_tiling(kernel, target);
    if (!tiling || !(kernel.op->takes_narrow || beats_time_steps(*tiling, target))) continue;
    const PersistentLayer layer{&kernel, *tiling};
    const auto both = !launches.empty() && launches.back().size() == 1
                          ? side_by_side(launches.back()[0], layer, target)
                          : std::nullopt;
    if (both) launches.pop_back();
    launches.push_back(both.value_or(PersistentLayers{layer}));
  }
  return launches;
}

std::int64_t write_persistent_layers(Source& source, std::span<const PersistentLayer> layers) {
  source.add_workspace_parameter();
  source.need_all_registers();
  std::int64_t counters = 0;
  std::int64_t messages = kGroupCounterBytes;
  for (const PersistentLayer& layer : layers) {
    const SpreadTiling& tiling = layer.tiling;
    source.need_shared_bytes(tiling.shared_bytes());
    source.add_part(tiling.blocks(), [&] {
      const auto [cell, tensors] = cell_and_tensors(source, *layer.kernel);
      for (const char* file : {"group_barrier.cuh", "spread_gemm.cuh", "persistent_recurrence.cuh"})
        source.include(file);
      source.line("using Gemm = SpreadGemm<Teams<{}>, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}>;",
                  tiling.teams, tiling.size.units, tiling.size.inputs, tiling.size.results,
                  tiling.owned, tiling.m, tiling.n, tiling.row_warps, tiling.column_warps,
                  tiling.folds, tiling.depth);
      source.line("static_assert(sizeof(Gemm::Shared) == {} && sizeof(Gemm::Message) == {});",
                  tiling.shared_bytes(), tiling.message_bytes());
      source.line("Gemm gemm(workspace + {}, workspace + {}, block, shared);", counters / 4,
                  messages / 4);
      source.line("persistent_recurrence<Strip<{}, {}, {}>>({}, gemm, {});", cell,
                  memory_type(source.type_of(layer.kernel->inputs[0]).dtype), tiling.width, tensors,
                  source.number(tiling.groups));
    });
    counters += kGroupCounterBytes / 2;
    messages += 2 * tiling.groups * tiling.message_bytes();
  }
  return messages;
}

}  // namespace surefit::cuda
