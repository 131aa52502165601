#pragma once

// A recurrent cell over some of one sample's units, for one time step that is not masked.

#include <cstdint>

#include "fused/recurrent_kernels.h"

namespace surefit::cpu {

/// Each pointer is at the first of the units. Gates and saved values are `units` floats apart.
struct ForwardRow {
  const float* projected;
  const float* product;
  std::int64_t product_spacing;  ///< Between the gates of `product`.
  const float* bias;
  float* saved;
  float* sequence;
  float* h;
  float* c;
};

struct BackwardRow {
  const float* saved;
  const float* of_sequence;  ///< Null if there is none.
  float* of_projected;
  float* of_product;
  float* of_h;
  float* of_c;
};

struct CellRows {
  void (*forward)(const RecurrenceSize& size, const ForwardRow& row, std::int64_t count);
  /// Over all the units.
  void (*backward)(const RecurrenceSize& size, const BackwardRow& row);
  /// Sets `out` to `in` times the factors, or adds that to it.
  void (*scale)(float* out, const float* in, const float* factors, std::int64_t count, bool adds);
};

/// For the best instruction set that this processor has.
CellRows cell_rows(Cell cell);

}  // namespace surefit::cpu
