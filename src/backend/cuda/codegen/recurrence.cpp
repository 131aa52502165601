// Chooses between the kernels in kernels/recurrence.cuh, and calls one.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/cuda/codegen/tiling.h"
#include "backend/cuda/codegen/writers.h"
#include "fused/recurrent_kernels.h"

namespace surefit::cuda {
namespace {

using std::int64_t;

// Of a thread's 255 registers.
constexpr int64_t kWeightRegisters = 176;
// With this few, 128 registers are enough, and two blocks fit a multiprocessor.
constexpr int64_t kFewWeights = 64;
// What the first-level cache holds of the weights that registers do not.
constexpr int64_t kCachedBytes = 160 << 10;

int64_t columns_per_thread(const RecurrenceSize& size) {
  return ceil_div(size.gates() * size.units, kBlockThreads);
}
int64_t kept_weights(const RecurrenceSize& size) {
  return std::min(size.units, kWeightRegisters / columns_per_thread(size));
}

std::pair<std::string, std::string> layer_and_tensors(Source& source, const Kernel& kernel) {
  const auto [cell, tensors] = cell_and_tensors(source, kernel);
  return {fmt::format("Recurrent<{}, {}>", cell, kernel.attrs.as<RecurrenceSize>().patterns),
          tensors};
}

}  // namespace

std::pair<std::string, std::string> cell_and_tensors(Source& source, const Kernel& kernel) {
  for (const char* file :
       {"tensor_cores.cuh", "gemm.cuh", "real.cuh", "cell_math.h", "recurrence.cuh"})
    source.include(file);
  const RecurrenceSize size = kernel.attrs.as<RecurrenceSize>();
  std::vector<std::string> members{source.number(size.batch), source.number(size.steps)};
  for (const auto* slots : {&kernel.inputs, &kernel.outputs}) {
    for (const int slot : *slots) members.push_back(source.pointer(slot));
  }
  return {
      fmt::format("{}, {}, {}, {}, {}", static_cast<int>(size.cell),
                  static_cast<int>(size.activation), static_cast<int>(size.gate_activation),
                  size.units, size.has_sequence_gradient),
      fmt::format("{}Of<{}>{{{}}}", is_forward_recurrence(kernel.op) ? "Forward" : "Backward",
                  memory_type(source.type_of(kernel.inputs[0]).dtype), fmt::join(members, ", "))};
}

bool is_wide_recurrence(const Kernel& kernel) {
  return is_recurrence(kernel.op) && is_too_wide(kernel.attrs.as<RecurrenceSize>());
}

bool is_too_wide(const RecurrenceSize& size) {
  return size.units > kBlockThreads ||
         (size.units - kept_weights(size)) * size.gates() * size.units * 4 > kCachedBytes;
}

bool steps_use_library(const Kernel& kernel, const CudaTarget& target) {
  // Above this, cuBLASLt's better GEMM makes up for a second launch in each step.
  const RecurrenceSize size = kernel.attrs.as<RecurrenceSize>();
  // Each pattern of dropout has a GEMM of its own, which only cuBLASLt can batch.
  return size.patterns > 1 || (target.may_call({Vendor::Blas}) &&
                               size.batch * size.gates() * size.units * size.units >= 1 << 27);
}

void write_time_step(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32) {
  const RecurrenceSize size = kernel.attrs.as<RecurrenceSize>();
  const int64_t results = kernel.op == &kRecurrence ? size.gates() : size.patterns;
  source.add_step_parameter();
  if (steps_use_library(kernel, target)) {
    source.add_part(ceil_div(size.batch * size.units, kBlockThreads), [&] {
      const auto [layer, tensors] = layer_and_tensors(source, kernel);
      source.line("{}::one_step<{}>({}, block, step);", layer, results, tensors);
    });
    return;
  }
  const Tiling tiling = choose_staged_tiling(
      {1, size.batch, results * size.units, size.gates() / results * size.units},
      static_cast<int>(results), target);
  const int64_t blocks =
      ceil_div(size.batch, tiling.rows()) * ceil_div(size.units, tiling.columns() / results);
  if (target.runs_apart(blocks)) source.need_all_registers();
  source.need_shared_bytes(tiling.shared_bytes());
  source.add_part(blocks, [&] {
    const auto [layer, tensors] = layer_and_tensors(source, kernel);
    source.include("staged_gemm.cuh");
    source.line(
        "{}::with_product<{}, StagedGemm<{}, {}, {}, {}, {}, {}>>({}, block, step, shared);", layer,
        results, tiling.m, tiling.n, tiling.row_warps, tiling.column_warps, tiling.k_size(), tf32,
        tensors);
  });
}

void write_recurrence(Source& source, const Kernel& kernel, const CudaTarget& target,
                      bool /*tf32*/) {
  const RecurrenceSize size = kernel.attrs.as<RecurrenceSize>();
  // A time step is a chain of waits, so samples share a block only once the card is full.
  const int64_t rows = std::min(
      {ceil_div(size.batch, target.multiprocessors()), kBlockThreads / size.units, int64_t{4}});
  if (kept_weights(size) * columns_per_thread(size) > kFewWeights) source.need_all_registers();
  source.need_shared_bytes(2 * rows * size.gates() * round_up(size.units, 4) * 4);
  source.add_part(ceil_div(size.batch, rows), [&] {
    const auto [layer, tensors] = layer_and_tensors(source, kernel);
    source.line("{}::on_chip<{}, {}>({}, block, shared);", layer, rows, kept_weights(size),
                tensors);
  });
}

}  // namespace surefit::cuda
