#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "compiler/schedule/schedule.h"
#include "core/device.h"

namespace surefit::cpu {

/// What one run of a plan gives its kernels.
struct Bindings {
  std::span<void* const> addresses;
  std::atomic<bool>* index_failed;
  /// For a profile: the nanoseconds of the stages that run together, by position in a chain.
  std::span<std::atomic<std::int64_t>> times{};
};

struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

/// Part `part` of [0, size) cut into `parts` nearly equal parts, at multiples of `unit`.
inline Range share_of(std::int64_t size, std::int64_t parts, std::int64_t part,
                      std::int64_t unit = 1) {
  const std::int64_t units = ceil_div(size, unit);
  return {std::min(size, units * part / parts * unit),
          std::min(size, units * (part + 1) / parts * unit)};
}

inline Range share_of(const Range& range, std::int64_t parts, std::int64_t part) {
  const Range share = share_of(range.size(), parts, part);
  return {range.begin + share.begin, range.begin + share.end};
}

/// What piece `piece` of a chain has of an axis of `size`.
inline Range piece_of(std::int64_t size, const Pieces& pieces, std::int64_t piece) {
  return share_of(size, pieces.count, piece, size / pieces.atoms);
}

/// The same if there are `pieces`, and otherwise the usual share.
inline Range task_share(const Pieces& pieces, std::int64_t size, std::int64_t tasks,
                        std::int64_t task, std::int64_t unit = 1) {
  return pieces.count > 0 ? piece_of(size, pieces, task) : share_of(size, tasks, task, unit);
}

/// Calls `visit` with consecutive pieces of `range`, of at most `size` each.
template <class Visit>
void for_pieces(const Range& range, std::int64_t size, const Visit& visit) {
  for (std::int64_t begin = range.begin; begin < range.end; begin += size)
    visit(Range{begin, std::min(begin + size, range.end)});
}

/// Handing work to another thread, and its data to another cache, costs about this many cycles.
constexpr double kCyclesPerTask = 12000;

/// The tasks that work of so many cycles is worth cutting into.
int tasks_for(double cycles, std::int64_t most);

/// The same, but one for each of the `pieces` if there are any.
inline int tasks_for(const Pieces& pieces, double cycles, std::int64_t most) {
  return pieces.count > 0 ? static_cast<int>(pieces.count) : tasks_for(cycles, most);
}

/// A kernel that is ready to run, as tasks that write separate elements. Results do not depend on
/// how many tasks there are. A kernel of a chain has a task for each of the chain's pieces.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual void run(int task, const Bindings& bindings) const = 0;

  int tasks() const { return tasks_; }
  /// A rough cost on one core.
  double cycles() const { return cycles_; }

 protected:
  int tasks_ = 1;
  double cycles_ = 0;
};

/// Runs a task, and adds its time to `bindings.times` if there are such.
void run_timed(const Routine& routine, int task, const Bindings& bindings, std::size_t position);

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const std::vector<Slot>& slots);

/// The rows at whose multiples a loop can be cut.
std::int64_t unit_of_loop(const Kernel& kernel);

std::unique_ptr<Routine> make_loop(const Kernel& kernel);
std::unique_ptr<Routine> make_gemm(const Kernel& kernel, const std::vector<Slot>& slots);

/// Memory that one thread reuses from task to task. It only ever grows.
class Scratch {
 public:
  /// Aligned to 64 bytes. What it held before is lost if it has to grow.
  template <class T>
  T* reserve(std::int64_t count) {
    return static_cast<T*>(reserve_bytes(count * sizeof(T)));
  }

 private:
  void* reserve_bytes(std::size_t bytes);
  Buffer memory_;
  std::size_t bytes_ = 0;
};

}  // namespace surefit::cpu
