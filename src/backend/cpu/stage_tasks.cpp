#include "backend/cpu/stage_tasks.h"

#include <algorithm>
#include <cmath>
#include <map>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "backend/cpu/chain.h"
#include "core/thread_pool.h"

namespace surefit::cpu {
namespace {

/// Denormal numbers count as zero while it lives. The averages of an optimizer decay into them,
/// and x86 processors can take a hundred times longer over each.
class FlushDenormals {
 public:
#if defined(__x86_64__)
  FlushDenormals() { _mm_setcsr(before_ | kFlushToZero | kDenormalsAreZero); }
  ~FlushDenormals() { _mm_setcsr(before_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kDenormalsAreZero = 0x0040;
  unsigned before_ = _mm_getcsr();
#endif
};

}  // namespace

StageTasks::StageTasks(std::span<const Stage> stages, const std::vector<Slot>& slots)
    : stages_(stages.size()) {
  std::map<int, std::vector<const Kernel*>> chains;
  for (const Stage& stage : stages) {
    for (const Kernel& kernel : stage) {
      if (kernel.pieces.count > 0) {
        chains[kernel.chain].push_back(&kernel);
      } else {
        routines_.push_back({make_routine(kernel, slots), false});
      }
    }
  }
  for (const auto& [id, kernels] : chains) routines_.push_back({make_chain(kernels, slots), true});
  // The costliest first: their tasks then go to the same threads in every stage.
  std::ranges::stable_sort(routines_, std::greater(),
                           [](const Entry& each) { return each.routine->cycles(); });
  double cycles = 0;
  for (const Entry& entry : routines_) {
    cycles += entry.routine->cycles();
    for (int task = 0; task < entry.routine->tasks(); ++task) tasks_.emplace_back(&entry, task);
  }
  threads_ = tasks_for(cycles, thread_count());
}

void StageTasks::run(const Bindings& bindings) const {
  parallel_for(static_cast<int>(tasks_.size()), threads_, [&](int number) {
    [[maybe_unused]] const FlushDenormals flush;
    const auto [entry, task] = tasks_[number];
    if (entry->is_chain) return entry->routine->run(task, bindings);
    run_timed(*entry->routine, task, bindings, 0);
  });
}

void StageTasks::run_logged(Bindings bindings, const Work* works, KernelLog& log) const {
  std::vector<std::atomic<std::int64_t>> times(stages_);
  if (stages_ > 1) bindings.times = times;
  std::int64_t start = nanoseconds_now();
  run(bindings);
  const std::int64_t end = nanoseconds_now();
  double left = 0;
  for (const auto& time : times) left += static_cast<double>(time + 1);
  for (std::size_t i = 0; i < stages_; ++i) {
    const auto own = static_cast<double>(times[i] + 1);
    const std::int64_t next = start + std::llround(static_cast<double>(end - start) * own / left);
    log.activities.push_back({std::exchange(start, next), next, works + i});
    left -= own;
  }
}

}  // namespace surefit::cpu
