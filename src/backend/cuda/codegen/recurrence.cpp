// Chooses between the kernels in kernels/recurrence.cuh, and calls one.

#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/codegen/writers.h"
#include "ops/recurrent_kernels.h"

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

/// The struct of functions for this layer, and the argument that holds its tensors.
std::pair<std::string, std::string> layer_and_tensors(Source& source, const Kernel& kernel) {
  for (const char* file : {"real.cuh", "cell_math.h", "recurrence.cuh"}) source.include(file);
  const RecurrenceSize size = RecurrenceSize::from_attrs(kernel.attrs);
  std::vector<std::string> pointers;
  for (const auto* slots : {&kernel.inputs, &kernel.outputs}) {
    for (const int slot : *slots) pointers.push_back(source.pointer(slot));
  }
  return {fmt::format("Recurrent<{}, {}, {}, {}, {}, {}, {}>", static_cast<int>(size.cell),
                      static_cast<int>(size.activation), static_cast<int>(size.gate_activation),
                      size.batch, size.steps, size.units, size.has_sequence_gradient),
          fmt::format("{}Tensors{{{}}}", kernel.op->name == "recurrence" ? "Forward" : "Backward",
                      fmt::join(pointers, ", "))};
}

}  // namespace

bool is_recurrence(const Kernel& kernel) {
  return kernel.op != nullptr && kernel.op->name.starts_with("recurrence");
}

bool runs_step_by_step(const Kernel& kernel) {
  return is_recurrence(kernel) && is_too_wide(RecurrenceSize::from_attrs(kernel.attrs));
}

bool is_too_wide(const RecurrenceSize& size) {
  return size.units > kBlockThreads ||
         (size.units - kept_weights(size)) * size.gates() * size.units * 4 > kCachedBytes;
}

void write_recurrence(Source& source, const Kernel& kernel, const Card& card) {
  const RecurrenceSize size = RecurrenceSize::from_attrs(kernel.attrs);
  if (runs_step_by_step(kernel)) {
    source.add_step_parameter();
    source.add_part(ceil_div(size.batch * size.units, kBlockThreads), [&] {
      const auto [layer, tensors] = layer_and_tensors(source, kernel);
      source.line("{}::one_step({}, block, step);", layer, tensors);
    });
    return;
  }
  // A time step is a chain of waits, so samples share a block only once the card is full.
  const int64_t rows = std::min(
      {ceil_div(size.batch, card.multiprocessors()), kBlockThreads / size.units, int64_t{4}});
  if (kept_weights(size) * columns_per_thread(size) > kFewWeights) source.need_all_registers();
  source.need_shared_bytes(2 * rows * size.gates() * round_up(size.units, 4) * 4);
  source.add_part(ceil_div(size.batch, rows), [&] {
    const auto [layer, tensors] = layer_and_tensors(source, kernel);
    source.line("{}::on_chip<{}, {}>({}, block, shared);", layer, rows, kept_weights(size),
                tensors);
  });
}

}  // namespace surefit::cuda
