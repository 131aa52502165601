#include "backend/cuda/codegen/generate.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <span>

#include "backend/cuda/codegen/custom.h"
#include "backend/cuda/codegen/persistent_recurrence.h"
#include "backend/cuda/codegen/writers.h"
#include "core/errors.h"
#include "core/thread_pool.h"
#include "ops/custom_op.h"

namespace surefit::cuda {
namespace {

// A launch takes at most 4 KiB of parameters, and a long one is slow to compile.
constexpr std::size_t kMostPointers = 96;
constexpr std::int64_t kLargePoints = std::int64_t{1} << 20;

std::int64_t points_of(const Kernel& kernel) {
  return kernel.extents[kBatch] * kernel.extents[kRow] * kernel.extents[kColumn];
}

/// Every block of a launch takes the registers and the shared memory of its greediest kernel. So a
/// large kernel joins only its own kind, with which it saves the idle end of a launch.
bool may_join(const Kernel& kernel, std::span<const Kernel* const> others) {
  return points_of(kernel) < kLargePoints || std::ranges::all_of(others, [&](const Kernel* other) {
           return other->kind == kernel.kind;
         });
}

void write_kernel(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32) {
  if (kernel.kind == Kernel::Kind::Native) {
    write_native(source, kernel, target, tf32);
  } else if (kernel.is_tiled) {
    write_tiled_gemm(source, kernel, target, tf32);
  } else if (kernel.kind == Kernel::Kind::Gemm) {
    write_gemm(source, kernel, target, tf32);
  } else if (kernel.reduces || (kernel.chain >= 0 && !source.is_generic())) {
    write_reduction(source, kernel, target);
  } else {
    write_map(source, kernel);
  }
}

using Chain = std::vector<const Kernel*>;

void write_chain(Source& source, const Chain& chain, const CudaTarget& target, bool tf32) {
  const std::int64_t blocks = ceil_div(chain[0]->extents[kRow], kChainRows);
  if (target.runs_apart(blocks)) source.need_all_registers();
  source.add_part(blocks, [&] {
    for (const Kernel* kernel : chain) {
      if (kernel != chain[0]) source.line("__syncthreads();  // The block's rows are stored.");
      write_kernel(source, *kernel, target, tf32);
    }
  });
}

Launch launch_of(const Source& source, std::vector<const Kernel*> merged) {
  if (source.blocks() > std::numeric_limits<std::int32_t>::max())
    fail("a tensor is too large for the GPU: its kernel needs {} blocks", source.blocks());
  return {.code = source.code(),
          .blocks = source.blocks(),
          .slots = source.parameters(),
          .numbers = source.numbers(),
          .merged = std::move(merged)};
}

bool is_users(const Kernel& kernel) { return kernel.op != nullptr && is_custom(*kernel.op); }

bool can_share_a_launch(const Kernel& kernel) {
  return !is_users(kernel) && !is_library_call(kernel) && !is_wide_recurrence(kernel);
}

Launch launch_alone(const Kernel& kernel, const Schedule& schedule, const CudaTarget& target) {
  if (is_users(kernel)) return custom_launch(kernel, schedule.slots);
  if (is_library_call(kernel)) return {.library = &kernel};
  Source source(schedule.slots, schedule.is_generic);
  if (!is_wide_recurrence(kernel)) {
    write_kernel(source, kernel, target, schedule.tf32);
    return launch_of(source, {&kernel});
  }
  write_time_step(source, kernel, target, schedule.tf32);
  Launch launch = launch_of(source, {});
  launch.library = &kernel;
  return launch;
}

Launch cooperative_launch(std::span<const PersistentLayer> layers, const Schedule& schedule) {
  Source source(schedule.slots, schedule.is_generic);
  const std::int64_t workspace_bytes = write_persistent_layers(source, layers);
  Launch launch = launch_of(source, {});
  launch.workspace_bytes = workspace_bytes;
  for (const PersistentLayer& layer : layers) launch.merged.push_back(layer.kernel);
  return launch;
}

std::vector<Launch> generate_generic(const Schedule& schedule, const CudaTarget& target) {
  std::vector<std::pair<const Kernel*, bool>> kernels;
  // A layer's tiling decides its bits, so it keeps the one that it has beside another.
  std::map<const Kernel*, PersistentLayer> persistent;
  for (const Stage& stage : schedule.stages) {
    for (const PersistentLayers& layers : persistent_launches(stage, target, schedule.tf32)) {
      for (const PersistentLayer& layer : layers) persistent.emplace(layer.kernel, layer);
    }
    for (const Kernel& kernel : stage) kernels.emplace_back(&kernel, &kernel == &stage.back());
  }
  constexpr int kKernelsOfAThread = 16;
  const auto count = static_cast<int>(kernels.size());
  std::vector<Launch> launches(kernels.size());
  // A user's function for the source is called on the thread that compiles.
  const bool has_users =
      std::ranges::any_of(kernels, [](const auto& each) { return is_users(*each.first); });
  parallel_for(count, has_users ? 1 : count / kKernelsOfAThread, [&](int i) {
    const auto layer = persistent.find(kernels[i].first);
    launches[i] = layer != persistent.end() ? cooperative_launch({&layer->second, 1}, schedule)
                                            : launch_alone(*kernels[i].first, schedule, target);
    launches[i].ends_stage = kernels[i].second;
  });
  return launches;
}

}  // namespace

std::vector<Launch> generate(const Schedule& schedule, const CudaTarget& target) {
  if (schedule.is_generic) return generate_generic(schedule, target);
  std::vector<Launch> launches;
  for (auto stage = schedule.stages.begin(); stage != schedule.stages.end();) {
    std::vector<const Kernel*> pending;
    std::map<int, Chain> chains;
    std::set<const Kernel*> persistent;
    for (const PersistentLayers& layers : persistent_launches(*stage, target, schedule.tf32)) {
      launches.push_back(cooperative_launch(layers, schedule));
      persistent.insert(launches.back().merged.begin(), launches.back().merged.end());
    }
    for (const Kernel& kernel : *stage) {
      if (persistent.contains(&kernel)) continue;
      if (kernel.chain >= 0) chains[kernel.chain] = {&kernel};
      if (can_share_a_launch(kernel)) {
        pending.push_back(&kernel);
      } else {
        launches.push_back(launch_alone(kernel, schedule, target));
      }
    }
    for (++stage; stage != schedule.stages.end() && continues_chains(*stage); ++stage) {
      for (const Kernel& kernel : *stage) chains[kernel.chain].push_back(&kernel);
    }
    // The smallest first: each is a chain of waits in a block or two, and should not start late.
    std::stable_sort(pending.begin(), pending.end(), [](const Kernel* a, const Kernel* b) {
      return points_of(*a) < points_of(*b);
    });
    for (auto next = pending.begin(); next != pending.end();) {
      Source source(schedule.slots);
      std::vector<const Kernel*> merged;
      do {
        if (const Kernel& kernel = **next++; kernel.chain >= 0) {
          const Chain& chain = chains[kernel.chain];
          write_chain(source, chain, target, schedule.tf32);
          merged.insert(merged.end(), chain.begin(), chain.end());
        } else {
          write_kernel(source, kernel, target, schedule.tf32);
          merged.push_back(&kernel);
        }
      } while (next != pending.end() && may_join(**next, merged) &&
               source.parameters().size() < kMostPointers);
      launches.push_back(launch_of(source, std::move(merged)));
    }
    if (!launches.empty()) launches.back().ends_stage = true;
  }
  return launches;
}

}  // namespace surefit::cuda
