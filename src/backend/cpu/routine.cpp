#include "backend/cpu/routine.h"

#include <cmath>
#include <cstring>

#include "backend/cpu/native.h"
#include "core/thread_pool.h"
#include "runtime/timing.h"

namespace surefit::cpu {

int tasks_for(double cycles, std::int64_t most) {
  // Long work gets several tasks a thread, so that a core that is slowed down holds up less.
  const int threads = thread_count();
  const int rounds =
      threads == 1
          ? 1
          : static_cast<int>(std::clamp(cycles / kCyclesPerTask / threads / 400, 1.0, 4.0));
  // Each thread that joins adds to everyone's wait, and `cycles / n + n * kWait` is least here.
  constexpr double kWait = 6000;
  const double worthwhile = std::min(cycles / kCyclesPerTask, std::sqrt(cycles / kWait));
  return static_cast<int>(
      std::clamp(std::min(worthwhile, static_cast<double>(most)), 1.0, 1.0 * threads * rounds));
}

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const std::vector<Slot>& slots) {
  if (kernel.kind == Kernel::Kind::Loop) return make_loop(kernel);
  return kernel.kind == Kernel::Kind::Native ? make_native(kernel, slots)
                                             : make_gemm(kernel, slots);
}

void run_timed(const Routine& routine, int task, const Bindings& bindings, std::size_t position) {
  if (bindings.times.empty()) return routine.run(task, bindings);
  const std::int64_t start = nanoseconds_now();
  routine.run(task, bindings);
  bindings.times[position] += nanoseconds_now() - start;
}

void* Scratch::reserve_bytes(std::size_t bytes) {
  if (bytes > bytes_) {
    memory_ = allocate_host(bytes);
    bytes_ = bytes;
    // Vector code computes on the padding after the last element, so that is never uninitialised.
    std::memset(memory_.get(), 0, bytes);
  }
  return memory_.get();
}

}  // namespace surefit::cpu
