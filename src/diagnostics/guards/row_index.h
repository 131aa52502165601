#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "diagnostics/guards/roles.h"

namespace surefit::guards {

/// Hashes of a sample of the training rows, by which they are known again in other data.
class RowIndex {
 public:
  RowIndex() = default;
  RowIndex(const Roles& roles, const Rows& training);

  /// Gives the total number of rows of a stream, when the index was built from only its first rows.
  void set_population(std::int64_t rows);

  struct Overlap {
    double share;          ///< An estimate of the share of the given rows that are training rows.
    bool covers_training;  ///< Whether about every training row is among them.
  };
  /// Estimates how many of the given rows are training rows. Empty unless there are clearly more
  /// than duplicates within the training data would explain. `given` holds the first of `total`
  /// rows, or all.
  std::optional<Overlap> overlap(const Rows& given, std::int64_t total) const;

 private:
  /// Two hashes of a row: one of its even columns and one of its odd columns.
  struct Key {
    std::uint64_t even = 0;
    std::uint64_t odd = 0;

    auto operator<=>(const Key&) const = default;
  };

  std::vector<Key> keys_of(const Rows& rows, std::int64_t most) const;
  bool repeats_are_copies() const;

  std::vector<std::size_t> arrays_;
  std::vector<std::int64_t> widths_;
  std::int64_t columns_ = 64;  ///< The most that are hashed of each array.
  std::vector<Key> keys_;      ///< Sorted, with repeats.
  std::int64_t singles_ = 0;
  std::int64_t pairs_ = 0;
  std::int64_t distinct_ = 0;
  std::int64_t population_ = 0;
  bool series_ = false;
};

}  // namespace surefit::guards
