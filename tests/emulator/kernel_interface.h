#pragma once

// What the emulated driver and a compiled kernel know of each other. It includes nothing, since
// every kernel is compiled with it.

namespace emulator {

constexpr int kWarpSize = 32;
/// The site of a barrier that only one half of a block waits at.
constexpr int kHalfBlockSite = -1;

struct Index {
  unsigned x, y, z;
};

/// What one lane offers to the others in a warp-wide operation.
struct Offer {
  unsigned words[6];
};

struct Runtime {
  Index thread, block, block_size, grid_size;
  /// Waits for the block's live threads, which must all name the same `site`.
  void (*barrier)(int site);
  /// Waits for the live lanes in `mask`. The warp's offers are valid until the next wait.
  const Offer* (*exchange)(unsigned mask, const Offer& offer);
  /// Lets the other blocks of a cooperative launch run. The rest of the warp must be at a barrier.
  void (*pause)();
};

/// A compiled program exports one of these for each kernel, as `emulated_` and the kernel's name.
struct Kernel {
  const char* name;
  int parameter_count;  ///< Every parameter is passed as a word of a pointer's size.
  void (*run)(void* const* parameters);
  char* shared_begin;  ///< The shared arrays of all the program's kernels.
  char* shared_end;
  const Runtime** runtime;  ///< The driver sets what this points to.
};

}  // namespace emulator
