#pragma once

#include <cstdint>

#include "ops/op_def.h"

namespace surefit {

/// `batch` products of [rows, depth] by [depth, columns].
struct ProductSize {
  std::int64_t batch, rows, columns, depth;
};

/// `rows` results, each of `columns` elements. `across_rows`: neighbours in memory belong to
/// different results, as in the sum over a batch.
struct ReductionSize {
  std::int64_t rows, columns;
  bool across_rows;
};

/// What the compiler asks about a device. The answers never depend on timing or on the number of
/// threads, since they decide the order in which floats are added.
class Target {
 public:
  virtual ~Target() = default;
  /// Whether a vendor's library runs this product. Nothing is fused into it then.
  virtual bool uses_library(const ProductSize& size) const = 0;
  /// The same for a composite operation that has an expansion for a library.
  virtual bool uses_library(const OpDef& /*op*/, const Attrs& /*attrs*/) const { return false; }
  /// Into about how many parts the summed axis should be cut to keep the device busy.
  virtual std::int64_t parts_for(const ProductSize& size) const = 0;
  virtual std::int64_t parts_for(const ReductionSize& size) const = 0;
};

}  // namespace surefit
