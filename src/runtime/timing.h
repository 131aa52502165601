#pragma once

// How the back ends tell a profiler what they run. Without one, a run costs one test of a pointer.

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace surefit {

struct Kernel;
struct OpDef;
struct Site;
struct Slot;

/// On the steady clock.
inline std::int64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Kernels that run as one, and so can only be timed together: a stage on the CPU, a launch on a
/// GPU.
struct Work {
  struct Share {
    const OpDef* op;
    const Site* site;
    double cost;  ///< An estimate, in about the time of one element-wise operation on one element.
  };
  std::vector<Share> shares{};

  // How a GPU's records show it.
  std::int64_t generated = 0;  ///< Launches of generated code, each of `blocks` blocks.
  std::int64_t blocks = 0;
};
using Works = std::shared_ptr<const std::vector<Work>>;

/// Adds the kernel's estimated cost to `work`. The multiplications of a GEMM go to the matmul, and
/// the rest is divided equally among the kernel's operations.
void add_shares(Work& work, const Kernel& kernel, const std::vector<Slot>& slots);

/// A time in which a device was busy.
struct Activity {
  std::int64_t start = 0;  ///< As `nanoseconds_now`.
  std::int64_t end = 0;
  const Work* work = nullptr;  ///< Null if it is not known.
  const char* name = nullptr;  ///< The GPU's own name for it, which is never freed.
  std::int64_t blocks = 0;
  bool is_copy = false;
};

/// Records a GPU's kernels and copies while it lives. The GPU must be idle when it starts and
/// stops.
class ActivityRecorder {
 public:
  virtual ~ActivityRecorder() = default;
  /// In the order of their starts, without `work`. Throws DeviceError if they cannot be trusted.
  virtual std::vector<Activity> stop() = 0;
};

/// What the plans that one thread runs leave for its profiler.
struct KernelLog {
  static constexpr std::size_t kCapacity = 200'000;
  struct Queued {
    Works works;
    std::int64_t runs;
  };

  /// The CPU adds each stage to `activities`, and a GPU each run of a plan to `queued`.
  std::vector<Activity> activities;
  std::vector<Queued> queued;
  std::size_t launches = 0;  ///< In `queued`.
  std::vector<Works> kept;   ///< What `activities` point into.

  bool is_full() const { return activities.size() + launches >= kCapacity; }

  /// This thread's, or null.
  static KernelLog*& current();
};

}  // namespace surefit
