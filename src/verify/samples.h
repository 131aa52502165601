#pragma once

// Reference values for some of a kernel's outputs. They are computed on the host, from the very
// inputs that the device is about to read.

#include <cstdint>
#include <vector>

#include "compiler/kernel.h"
#include "verify/buffers.h"
#include "verify/interval.h"

namespace surefit::verify {

struct Sample {
  int slot;
  std::int64_t position;
  Interval interval;
};

using Samples = std::vector<Sample>;

/// For a loop, a reduction or a matmul.
Samples sample_program(const Kernel& kernel, Buffers& buffers, bool tf32);
/// By the operation's row in kSamplers, or else by `sample_on_cpu`. Empty for a user's operation.
Samples sample_native(const Kernel& kernel, Buffers& buffers, bool tf32);
/// Runs the CPU's kernel for the same native operation, on copies of all its operands. Every
/// element of every output must have a defined value.
Samples sample_on_cpu(const Kernel& kernel, Buffers& buffers, bool tf32);

/// Whether every kernel has a reference here.
bool is_all_known(const Schedule& schedule);

/// Chooses the positions in [0, size) to check, each of which costs about `cost` operations. It
/// takes all of them if that is cheap, and otherwise the first, the last and some at random. They
/// are the same in every run.
std::vector<std::int64_t> choose_positions(std::int64_t size, std::int64_t cost);

}  // namespace surefit::verify
