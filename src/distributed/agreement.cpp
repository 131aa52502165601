#include "distributed/agreement.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>

#include "backend/cpu/mpi.h"
#include "core/errors.h"
#include "core/os/process.h"
#include "core/terminal.h"

namespace surefit::distributed {
namespace {

constexpr double kPatienceAfterFailure = 120;  // Seconds.
constexpr std::int64_t kNobody = std::numeric_limits<std::int64_t>::max();

/// What every call begins with, whatever the rank has to say. The ranks get the least of each.
struct Roll {
  enum Place : std::uint8_t { Failed, Exiting, Staying, FirstValue };
  static constexpr std::size_t kValues = 8;

  std::array<std::int64_t, FirstValue + kValues> said{kNobody, kNobody, kNobody};
};

struct LastWords {
  bool is_bad_input = false;
  std::array<char, 2048> message{};
};

/// Whether the last roll showed a failure, of which every rank then knows.
bool failure_is_known = false;
std::int64_t joined_process = 0;

/// `words` are this rank's if it has failed, and afterwards those of the first rank that has.
void call_roll(Roll& roll, LastWords& words) {
  const bool has_failed = roll.said[Roll::Failed] != kNobody;
  if (!has_failed) {
    mpi::take_least(roll.said);
  } else if (!mpi::take_least(roll.said, kPatienceAfterFailure)) {
    mpi::abort(words.message.data());
  }
  const std::int64_t failed = roll.said[Roll::Failed];
  failure_is_known = failed != kNobody || roll.said[Roll::Exiting] != kNobody;
  if (failed != kNobody)
    mpi::broadcast(std::as_writable_bytes(std::span(&words, 1)), static_cast<int>(failed));
}

std::string account_of(const Roll& roll, const LastWords& words) {
  return fmt::format("rank {} failed: {}", roll.said[Roll::Failed], words.message.data());
}

}  // namespace

void join_ranks() {
  check_launcher();
  if (!has_other_ranks() && !(ranks().launched && parallel_is_forced())) return;
  mpi::start();
  if (joined_process != 0) return;
  joined_process = os::process_id();
  std::atexit(leave_ranks);
}

std::vector<std::int64_t> least_of_ranks(std::vector<std::int64_t> values) {
  if (!has_other_ranks()) return values;
  join_ranks();
  Roll roll;
  roll.said[Roll::Staying] = ranks().world.rank;
  const bool fits = values.size() <= Roll::kValues;
  if (fits) std::ranges::copy(values, roll.said.begin() + Roll::FirstValue);
  LastWords words;
  call_roll(roll, words);
  if (roll.said[Roll::Failed] != kNobody) {
    if (words.is_bad_input) throw InputError(account_of(roll, words));
    throw Error(account_of(roll, words));
  }
  if (roll.said[Roll::Exiting] != kNobody) {
    fail<Error>(
        "rank {} has exited, while this one still trains; every rank must make the same calls of "
        "fit",
        roll.said[Roll::Exiting]);
  }
  if (fits) {
    std::copy_n(roll.said.begin() + Roll::FirstValue, values.size(), values.begin());
  } else {
    mpi::take_least(values);
  }
  return values;
}

std::int64_t from_first_rank(std::int64_t value) {
  return least_of_ranks({is_first_rank() ? value : kNobody})[0];
}

void require_alike(std::int64_t value, std::string_view what, std::string_view remedy) {
  const std::vector<std::int64_t> least = least_of_ranks({value, ~value});
  if (least[0] != ~least[1]) fail("the ranks differ in {}; {}", what, remedy);
}

void tell_of_failure(const std::exception& error) {
  if (!has_other_ranks() || !mpi::is_running() || failure_is_known) return;
  LastWords words{dynamic_cast<const InputError*>(&error) != nullptr};
  std::string_view(error.what()).copy(words.message.data(), words.message.size() - 1);
  Roll roll;
  roll.said[Roll::Failed] = roll.said[Roll::Staying] = ranks().world.rank;
  call_roll(roll, words);
}

void leave_ranks() {
  if (os::process_id() != joined_process || !mpi::is_running()) return;
  std::fflush(nullptr);
  for (bool all = !has_other_ranks(); !all;) {
    Roll roll;
    roll.said[Roll::Exiting] = ranks().world.rank;
    LastWords words;
    call_roll(roll, words);
    if (roll.said[Roll::Failed] != kNobody && is_first_rank()) print_note(account_of(roll, words));
    all = roll.said[Roll::Staying] == kNobody;
  }
  mpi::finish();
}

}  // namespace surefit::distributed
