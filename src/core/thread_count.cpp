#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/errors.h"
#include "core/os/threads.h"
#include "core/ranks.h"
#include "core/thread_pool.h"

namespace surefit {
namespace {

constexpr int kMostThreads = 1024;

int count_threads() {
  if (const char* given = std::getenv("SUREFIT_THREADS"); given != nullptr && *given != '\0') {
    const std::string_view text = given;
    int count = 0;
    const char* end = std::from_chars(text.begin(), text.end(), count).ptr;
    if (end != text.end() || count < 1 || count > kMostThreads) {
      fail("SUREFIT_THREADS is \"{}\": expected a number from 1 to {}", text, kMostThreads);
    }
    return count;
  }
  const int limit = os::cpu_quota();
  const int sharers = ranks().machine.size;
  const int cpus = sharers > 1 ? cores_of_machine() : os::allowed_cores();
  const int share = (limit > 0 ? std::min(limit, cpus) : cpus) / sharers;
  return std::clamp(std::min(share, os::allowed_cores()), 1, kMostThreads);
}

}  // namespace

int thread_count() {
  static const int count = count_threads();
  return count;
}

}  // namespace surefit
