#include "train/placement/batch_advice.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/pipeline.h"
#include "core/errors.h"
#include "core/os/memory.h"
#include "core/tensor_impl.h"
#include "ops/convolution.h"
#include "runtime/backend.h"
#include "train/epoch_runner.h"
#include "train/step_cache.h"

namespace surefit {
namespace {

/// The bytes that a step would still have to take on a device.
struct Need {
  std::uint64_t plans = 0;
  std::uint64_t variables = 0;
  std::uint64_t stream = 0;    ///< More, if its data is streamed.
  std::uint64_t data = 0;      ///< More, if it is not.
  std::uint64_t doubtful = 0;  ///< What the guards and the vendor's libraries may take besides.

  std::uint64_t total(bool streamed) const {
    return plans + variables + (streamed ? stream : data);
  }
};

/// The code and the workspaces of a GPU's libraries.
constexpr std::uint64_t kLibraryBytes = std::uint64_t{384} << 20;

bool calls_a_library(const Schedule& schedule) {
  return std::ranges::any_of(schedule.stages, [&](const Stage& stage) {
    return std::ranges::any_of(stage, [&](const Kernel& kernel) {
      return kernel.op == &kLibraryConv || kernel.kind == Kernel::Kind::LibraryGemm;
    });
  });
}

Need need_of(Graph graph, Device device) {
  const Target& target = backend_for(device).target();
  const Schedule schedule = run_passes(graph, target, {});
  std::uint64_t batch = 0;
  for (const ValueId argument : graph.arguments) batch += graph.type(argument).bytes();
  Need need{std::accumulate(schedule.blocks.begin(), schedule.blocks.end(), batch)};
  for (const ValueId result : graph.results) need.plans += graph.type(result).bytes();
  // A prefetcher has four staging buffers, each of up to 32 batches or about 4 MiB.
  need.stream = 4 * std::clamp(std::uint64_t{4} << 20, batch, 32 * batch);
  for (const State& state : graph.states) {
    if (state.variable.device() != device) need.variables += graph.type(state.before).bytes();
    // The guards keep copies on the host, to go back to.
    if (!device.is_gpu() && state.changes()) need.doubtful += graph.type(state.before).bytes();
  }
  if (device.is_gpu() && calls_a_library(schedule)) need.doubtful += kLibraryBytes;
  return need;
}

/// Throws Untraceable if there is no plan to ask, or no batch size to change.
Need need_of(const Phase& phase, std::int64_t size, Device device) {
  const std::optional<BatchType> type = batch_type_of(phase, size);
  const auto step =
      type && !phase.source ? step_graph(traced_once(phase.step_function), *type) : nullptr;
  if (!step) throw Untraceable();
  const std::int64_t rows = phase.rows.count;
  Need need = need_of(*step, device);
  if (rows == 0 || streaming_is_forced()) {
    need.data = need.stream;
    return need;
  }
  for (const Tensor& array : phase.rows.arrays) {
    if (array.device() != device) need.data += type_of(array).bytes();
  }
  return need;
}

Need need_of(const TrainingJob& job, std::int64_t size, Device device) {
  Need need = need_of(job.training, size, device);
  if (!job.validation) return need;
  const Need more = need_of(*job.validation, size, device);
  const Tensors& ours = job.training.rows.arrays;
  const Tensors& theirs = job.validation->rows.arrays;
  const bool shares = !ours.empty() && !theirs.empty() && ours[0].data() == theirs[0].data();
  need.plans += more.plans;
  need.stream += more.stream;
  if (!shares) need.data += more.data;
  return need;
}

using Needs = std::function<Need(std::int64_t batch_size)>;

std::string advice_from(const Needs& needs, std::int64_t batch_size, Device device) {
  const std::uint64_t free =
      device.is_gpu() ? backend_for(device).free_bytes() : os::available_host_memory();
  const std::uint64_t room = free - free / 8;  // For what plans leave out, such as scratch space.
  const auto streams = [&](const Need& need) { return need.data > free; };
  const Need now = needs(batch_size);
  const auto fits = [&](const Need& need, bool streamed) {
    return need.total(streamed) + need.doubtful <= room;
  };
  // The plans then miss what took the memory, and would miss it for a smaller batch too.
  if (fits(now, streams(now))) return "";
  const std::string summary =
      fmt::format(". With batches of {} the job needs up to {}, and can have {}", batch_size,
                  describe_bytes(now.total(streams(now)) + now.doubtful), describe_bytes(free));
  std::string otherwise;
  std::uint64_t least = now.plans + now.variables;
  const auto smaller = std::bit_floor(static_cast<std::uint64_t>(batch_size - 1));
  for (auto size = static_cast<std::int64_t>(smaller); size >= 1; size /= 2) {
    const Need need = needs(size);
    if (fits(need, false)) return fmt::format("{}. A batch size of {} would fit", summary, size);
    if (otherwise.empty() && fits(need, true))
      otherwise = fmt::format(". A batch size of {} would fit with SUREFIT_STREAM=1", size);
    least = std::min(least, need.plans + need.variables);
  }
  if (least > free) otherwise = ". No batch size would fit: use a smaller model or another device";
  return summary + otherwise;
}

[[noreturn]] void explain(const OutOfMemory& error, const Needs& needs, std::int64_t batch_size,
                          Device device) {
  std::string advice;
  try {
    advice = advice_from(needs, batch_size, device);
  } catch (const std::exception&) {
    // Even tracing may need more memory than there is.
  }
  throw OutOfMemory(error.what() + advice, error.memory());
}

}  // namespace

std::uint64_t least_memory(const Graph& step, Device device) {
  const Need need = need_of(step, device);
  return need.plans + need.variables;
}

void explain_out_of_memory(const OutOfMemory& error, const TrainingJob& job, Device device) {
  const auto needs = [&](std::int64_t size) { return need_of(job, size, device); };
  explain(error, needs, job.batch_size, device);
}

void explain_out_of_memory(const OutOfMemory& error,
                           const std::function<Workload(std::int64_t)>& pass,
                           std::int64_t batch_size, Device device) {
  const auto needs = [&](std::int64_t size) {
    const Workload work = pass(size);
    Need need = need_of(*work.step, device);
    need.data = need.stream;
    return need;
  };
  explain(error, needs, batch_size, device);
}

}  // namespace surefit
