#pragma once

// What the stand-in libraries share.

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "kernel_interface.h"

namespace emulator {

constexpr unsigned kMaxThreads = 1024;

/// The number in an environment variable, or `usual`.
inline int setting(const char* name, int usual) {
  const char* given = std::getenv(name);
  return given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : usual;
}

inline std::size_t device_bytes() {
  return static_cast<std::size_t>(setting("SUREFIT_EMULATED_KIB", 4 << 20)) << 10;
}

/// A letter for each card: "b" if NVML is to call it busy, and "k" for a Kepler card, which is too
/// old to use. They all share one context.
inline std::string_view cards() {
  const char* given = std::getenv("SUREFIT_EMULATED_CARDS");
  return given != nullptr ? given : "f";
}

[[noreturn]] void die(const char* message);

/// Whether this thread has made the context current.
bool has_context();
bool is_capturing(CUstream stream);
/// Adds `work` to the stream's queue, or to the graph that it is capturing.
CUresult enqueue(CUstream stream, std::function<void()> work);
/// Makes `enqueue` run the work on the calling thread, so that the cards' work can wait for each
/// other.
extern std::atomic<bool> runs_at_once;
/// `work`, made to tell `listener` when it ran. A copy has no name.
std::function<void()> timed(const char* name, unsigned blocks, std::function<void()> work);
/// CUPTI's, while it records. `start` is in nanoseconds on the system's clock.
extern void (*listener)(const char* name, unsigned blocks, std::uint64_t start);
std::uint64_t timestamp();
/// Runs all the work that is queued.
void drain();

/// Whether the bytes lie within one allocation, of device memory or of mapped host memory.
bool is_allocated(const void* address, std::size_t bytes);

void run_grid(Kernel& kernel, unsigned blocks, unsigned threads, void* const* parameters,
              bool is_cooperative);

}  // namespace emulator
