#pragma once

// Which samples validate. Readers ask too, so that they learn no words from those.

#include <cstdint>
#include <vector>

namespace surefit {

/// How many of the rows train when `fraction` of them validate. Throws if either part is empty.
std::int64_t rows_kept(std::int64_t rows, double fraction);

/// Whether each sample is held out: `fraction` of each class, to within one sample, at random. Only
/// the order of the classes' numbers matters.
std::vector<bool> stratified_holdout(const std::vector<std::int32_t>& classes, double fraction,
                                     std::uint64_t seed = 0);

/// Whether each sample is held out: the `fraction` with the latest times, and of equal times the
/// last. NaN counts as the earliest.
std::vector<bool> latest_holdout(const std::vector<double>& times, double fraction);

/// A number that looks random, and depends on both arguments.
std::uint64_t mix_seeds(std::uint64_t a, std::uint64_t b);

}  // namespace surefit
