#include "backend/cpu/gemm_packing.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gemm_packing.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR
/// Four consecutive elements of every fourth column.
template <class D>
HWY_INLINE hn::Vec<D> load_fours(D d, const float* base, const int64_t* columns) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, base + *columns);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_fours(half, base, columns + hn::MaxLanes(half)),
                       load_fours(half, base, columns));
  }
}
#endif

/// Copies one vector of columns that are not neighbours, to rows that are `stride` apart.
void pack_apart(float* to, int64_t stride, const Block& right, int64_t count, int64_t k_size) {
  std::array<int64_t, kLanes> columns{};
  for (int64_t i = 0; i < kLanes; ++i) columns[i] = right.outer[std::min(i, count - 1)];
  for (int64_t k = 0; k < k_size;) {
    const float* base = right.base + right.k_offsets[k];
#if HWY_TARGET != HWY_SCALAR
    if (k + 4 <= k_size && is_consecutive(right.k_offsets + k, 4)) {
      const auto in = [&](int i) HWY_ATTR { return load_fours(kTag, base, columns.data() + i); };
      store_four(transposed({in(0), in(1), in(2), in(3)}), to + k * stride, stride);
      k += 4;
      continue;
    }
#endif
    for (int64_t i = 0; i < kLanes; ++i) to[k * stride + i] = base[columns[i]];
    ++k;
  }
}

/// Panels of kTileColumns columns, the last perhaps fewer vectors wide, each k by k.
void pack(float* packed, const Block& right, int64_t columns, int64_t k_size) {
  int64_t done = 0;
  if (is_consecutive(right.outer, columns)) {
    // Row by row, which reads the source in order.
    done = columns / kTileColumns * kTileColumns;
    for (int64_t k = 0; k < k_size; ++k) {
      const float* row = right.base + right.outer[0] + right.k_offsets[k];
      // Rows that lie apart are runs too short for a processor to foresee.
      const float* later =
          right.base + right.outer[0] + right.k_offsets[std::min(k + 8, k_size - 1)];
      for (int64_t column = 0; column < done; column += kTileColumns) {
        for (int64_t i = 0; i < kTileColumns; i += 16) __builtin_prefetch(later + column + i, 0, 2);
        float* to = packed + column * k_size + k * kTileColumns;
        for (int64_t i = 0; i < kTileColumns; i += kLanes)
          hn::Store(hn::LoadU(kTag, row + column + i), kTag, to + i);
      }
    }
  }
  for (int64_t column = done; column < columns; column += kLanes) {
    const int64_t panel = column - column % kTileColumns;
    const int64_t stride = round_up(std::min(kTileColumns, columns - panel), kLanes);
    const int64_t count = std::min(kLanes, columns - column);
    float* to = packed + panel * k_size + (column - panel);
    if (!is_consecutive(right.outer + column, count)) {
      pack_apart(to, stride, {right.base, right.outer + column, right.k_offsets}, count, k_size);
      continue;
    }
    for (int64_t k = 0; k < k_size; ++k) {
      const float* from = right.base + right.outer[column] + right.k_offsets[k];
      hn::Store(count == kLanes ? hn::LoadU(kTag, from) : load_first(from, count), kTag,
                to + k * stride);
    }
  }
}

/// Each tile's six rows go k by k.
Block turn(float* values, int64_t* tables, const Block& left, int64_t rows, int64_t k_size) {
  constexpr int64_t kCopied = 8;
  const int64_t pitch = kWideRows * (k_size + 2);
  // A copy of a whole vector runs on into the next k, which is written after it.
  const int64_t quick =
      is_consecutive(left.outer, rows) ? (rows + kWideRows - kCopied) / kWideRows : 0;
  for (int64_t k = 0; k < k_size; ++k) {
    const float* from = left.base + left.outer[0] + left.k_offsets[k];
    for (int64_t tile = 0; tile < quick; ++tile)
      std::memcpy(values + tile * pitch + k * kWideRows, from + tile * kWideRows, 4 * kCopied);
    tables[rows + k] = k * kWideRows;
  }
  for (int64_t first = quick * kWideRows; first < rows; first += kWideRows) {
    const int64_t count = std::min<int64_t>(kWideRows, rows - first);
    const bool is_one_run = count == kWideRows && is_consecutive(left.outer + first, count);
    float* to = values + first / kWideRows * pitch;
    for (int64_t k = 0; k < k_size; ++k, to += kWideRows) {
      const float* from = left.base + left.k_offsets[k];
      if (is_one_run) {
        std::memcpy(to, from + left.outer[first], sizeof(float) * kWideRows);
      } else {
        for (int64_t i = 0; i < count; ++i) to[i] = from[left.outer[first + i]];
      }
    }
  }
  for (int64_t row = 0; row < rows; ++row) tables[row] = row / kWideRows * pitch + row % kWideRows;
  return {values, tables, tables + rows, true};
}

GemmPacking choose_packing() { return {pack, turn}; }

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_packing);

GemmPacking gemm_packing() { return HWY_DYNAMIC_DISPATCH(choose_packing)(); }

}  // namespace surefit::cpu
#endif
