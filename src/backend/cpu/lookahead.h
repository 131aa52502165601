#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace surefit::cpu {

/// Buffers of up to this size are taken to stay in a core's caches from step to step.
constexpr std::int64_t kCachedBytes = 128 << 10;

/// A queue of the cache lines that will be needed next. A core waits far longer for memory than it
/// takes to read it, so a GEMM fetches them while it computes.
class Lookahead {
 public:
  void clear() {
    runs_.clear();
    next_ = 0;
    size_ = 0;
  }

  /// Leaves out what would crowd the second-level cache. Lines that `will_change` are also taken
  /// away from the other cores.
  void add(const void* first, std::int64_t bytes, bool will_change = false) {
    const auto begin = reinterpret_cast<std::uintptr_t>(first);
    const auto lines = static_cast<std::int64_t>((begin % kLine + bytes + kLine - 1) / kLine);
    if (size_ + lines > kMostLines) return;
    runs_.push_back({begin, lines, will_change});
    size_ += lines;
  }

  std::int64_t size() const { return size_; }

  /// Starts to bring the next `count` lines, which there must be, to the second-level cache.
  void fetch(std::int64_t count) {
    size_ -= count;
    while (count > 0) {
      Run& run = runs_[next_];
      const std::int64_t lines = std::min(count, run.lines);
      for (std::int64_t i = 0; i < lines; ++i) {
        if (run.will_change) {
          fetch_to_write(run.first + i * kLine);
        } else {
          __builtin_prefetch(reinterpret_cast<const void*>(run.first + i * kLine), 0, 2);
        }
      }
      run.first += lines * kLine;
      run.lines -= lines;
      next_ += run.lines == 0 ? 1 : 0;
      count -= lines;
    }
  }

 private:
  static constexpr std::uintptr_t kLine = 64;
  static constexpr std::int64_t kMostLines = 6144;

  struct Run {
    std::uintptr_t first;
    std::int64_t lines;
    bool will_change;
  };

  static void fetch_to_write(std::uintptr_t line) {
#if defined(__x86_64__)
    // Compilers write this only when told that the processor has it. Those that lack it ignore it.
    asm volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(reinterpret_cast<const void*>(line), 1, 2);
#endif
  }

  std::vector<Run> runs_;
  std::size_t next_ = 0;
  std::int64_t size_ = 0;
};

}  // namespace surefit::cpu
