#include "data/holdout.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/errors.h"

namespace surefit {

std::int64_t rows_kept(std::int64_t rows, double fraction) {
  if (!(fraction >= 0 && fraction < 1)) {
    fail("validation_split must be at least 0 and below 1, got {}", fraction);
  }
  const auto kept =
      static_cast<std::int64_t>(std::floor(static_cast<double>(rows) * (1 - fraction)));
  if (kept == 0 || kept == rows) {
    fail("validation_split {} of {} rows leaves none for {}", fraction, rows,
         kept == 0 ? "training" : "validation");
  }
  return kept;
}

// Lines the samples up by class, at random within each, and takes them at even distances.
std::vector<bool> stratified_holdout(const std::vector<std::int32_t>& classes, double fraction,
                                     std::uint64_t seed) {
  const std::int64_t count = std::ssize(classes) - rows_kept(std::ssize(classes), fraction);
  std::vector<std::int32_t> line(classes.size());
  std::iota(line.begin(), line.end(), 0);
  std::ranges::sort(line, {},
                    [&](std::int32_t i) { return std::pair(classes[i], mix_seeds(seed, i)); });
  std::vector<bool> taken(line.size());
  for (std::int64_t i = 0; i < count; ++i) {
    taken[line[(2 * i + 1) * line.size() / (2 * count)]] = true;
  }
  return taken;
}

std::vector<bool> latest_holdout(const std::vector<double>& times, double fraction) {
  const std::int64_t kept = rows_kept(std::ssize(times), fraction);
  std::vector<std::int32_t> line(times.size());
  std::iota(line.begin(), line.end(), 0);
  std::ranges::stable_sort(
      line, {}, [&](std::int32_t i) { return std::isnan(times[i]) ? -HUGE_VAL : times[i]; });
  std::vector<bool> taken(line.size());
  for (std::size_t i = kept; i < line.size(); ++i) taken[line[i]] = true;
  return taken;
}

// SplitMix64's finalizer.
std::uint64_t mix_seeds(std::uint64_t a, std::uint64_t b) {
  const auto scramble = [](std::uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  };
  return scramble(scramble(a) ^ b);
}

}  // namespace surefit
