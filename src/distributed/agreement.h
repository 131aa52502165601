#pragma once

// How the ranks of `mpirun` come to one decision, and learn of each other's failures. Every rank
// must make the same calls in the same order. A rank that fails or exits sends word of that instead
// of making its next call, and the others then throw, so none is left waiting. With one process,
// the calls return at once.

#include <cstdint>
#include <exception>
#include <string_view>
#include <vector>

namespace surefit::distributed {

/// Connects the ranks, if there are several. The functions below do so when they need to.
void join_ranks();

/// The least that any rank has of each value.
std::vector<std::int64_t> least_of_ranks(std::vector<std::int64_t> values);

std::int64_t from_first_rank(std::int64_t value);

/// Throws InputError on every rank, unless all have the same value. It says `what` differs.
void require_alike(std::int64_t value, std::string_view what, std::string_view remedy);

/// Makes the other ranks throw `error`'s message, unless the error came from them. If they do not
/// reach their next call within two minutes, this ends the whole job.
void tell_of_failure(const std::exception& error);

/// Waits until every rank is ready to exit, so that the launcher kills none that is still writing.
/// It is called at exit in any case.
void leave_ranks();

}  // namespace surefit::distributed
