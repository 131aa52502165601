#pragma once

// Open MPI, opened at run time. Its interface is declared here, so a build needs none of it.

#include <cstdint>
#include <limits>
#include <span>
#include <string>

#include "ops/collective.h"

namespace surefit::mpi {

/// Joins the other ranks. Throws DeviceError, naming the cause, if the library cannot be used.
void start();
/// Whether `start` has succeeded, and neither `finish` nor the program has ended MPI since.
bool is_running();
/// Waits for the other ranks to do the same.
void finish();
/// Prints `message` and ends every rank.
[[noreturn]] void abort(const std::string& message);

/// For steps on the CPU.
Communicator& communicator();

// For the host's own decisions. These are in an order of their own, apart from the communicator's
// calls.

/// Replaces each value by the least that any rank has. False if `seconds` pass first, after which
/// nothing but `abort` may be called.
bool take_least(std::span<std::int64_t> values,
                double seconds = std::numeric_limits<double>::infinity());
void broadcast(std::span<std::byte> bytes, int from = 0);

}  // namespace surefit::mpi
