#pragma once

// This process's place among those that `mpirun` started. It comes from the environment, so asking
// loads no library.

#include <cstdint>

namespace surefit {

/// One of `size` devices' part of every batch.
struct Shard {
  int rank = 0;
  int size = 1;

  /// A batch that has no row for some device is computed whole by all.
  bool splits(std::int64_t rows) const { return rows >= size && rows > 1; }
  std::int64_t first(std::int64_t rows) const { return rows * rank / size; }
  std::int64_t count(std::int64_t rows) const { return rows * (rank + 1) / size - first(rows); }
};

struct Ranks {
  Shard world;
  Shard machine;          ///< Among the ranks on this machine.
  bool launched = false;  ///< By Open MPI, though perhaps alone.
  bool bound = false;     ///< Whether the launcher has tied the process to some of the cores.
};

/// A single process's, if SUREFIT_PARALLEL is "never".
const Ranks& ranks();

inline bool has_other_ranks() { return ranks().world.size > 1; }
/// Whether this process is the one that prints and writes.
inline bool is_first_rank() { return ranks().world.rank == 0; }

/// Whether SUREFIT_PARALLEL is "always", which takes one device through all that several need.
bool parallel_is_forced();

/// Throws InputError if something other than Open MPI has started several copies of this program,
/// which would all train alone.
void check_launcher();

/// The cores that the launcher could have given to this machine's ranks.
int cores_of_machine();

}  // namespace surefit
