#include "backend/cpu/product_tile.h"

#include <algorithm>
#include <array>

#include "core/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/product_tile.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;

// Tiles are arrays of vectors, which vectors of a size unknown to the compiler cannot form; the
// build leaves those instruction sets out.
constexpr hn::CappedTag<float, 16> kTag;
using Vector = hn::Vec<decltype(kTag)>;
constexpr int64_t kLanes = hn::MaxLanes(kTag);
// The sums take 12 of 16 vector registers, or 24 of 32.
constexpr int kTileVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kTileColumns = kTileVectors * kLanes;

bool is_consecutive(const int64_t* offsets, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

/// Copies four columns whose elements are consecutive in k, four k at a time. Returns how many k.
int64_t pack_transposed(float* panel, int64_t stride, const float* base, const int64_t* columns,
                        int64_t depth) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> d;
  for (; k + 4 <= depth; k += 4) {
    const auto in = [&](int column) HWY_ATTR { return hn::LoadU(d, base + columns[column] + k); };
    const auto low0 = hn::InterleaveLower(d, in(0), in(2));
    const auto low1 = hn::InterleaveLower(d, in(1), in(3));
    const auto high0 = hn::InterleaveUpper(d, in(0), in(2));
    const auto high1 = hn::InterleaveUpper(d, in(1), in(3));
    hn::StoreU(hn::InterleaveLower(d, low0, low1), d, panel + k * stride);
    hn::StoreU(hn::InterleaveUpper(d, low0, low1), d, panel + (k + 1) * stride);
    hn::StoreU(hn::InterleaveLower(d, high0, high1), d, panel + (k + 2) * stride);
    hn::StoreU(hn::InterleaveUpper(d, high0, high1), d, panel + (k + 3) * stride);
  }
#else
  (void)panel, (void)stride, (void)base, (void)columns, (void)depth;
#endif
  return k;
}

/// Panels of kTileColumns columns, the last perhaps fewer vectors wide, each k by k.
void pack(float* packed, const Block& right, int64_t columns, int64_t depth) {
  int64_t first = 0;
  if (is_consecutive(right.outer, columns)) {
    // Row by row, which reads the source in order.
    first = columns / kTileColumns * kTileColumns;
    for (int64_t k = 0; k < depth; ++k) {
      const float* row = right.base + right.outer[0] + right.depth[k];
      for (int64_t column = 0; column < first; column += kTileColumns) {
        float* to = packed + column * depth + k * kTileColumns;
        for (int64_t i = 0; i < kTileColumns; i += kLanes)
          hn::Store(hn::LoadU(kTag, row + column + i), kTag, to + i);
      }
    }
  }
  const bool along_depth = is_consecutive(right.depth, depth);
  for (; first < columns; first += kTileColumns) {
    const int64_t width = std::min(kTileColumns, columns - first);
    const int64_t stride = round_up(width, kLanes);
    const int64_t* outer = right.outer + first;
    float* panel = packed + first * depth;
    const int64_t fours = along_depth ? width / 4 * 4 : 0;
    int64_t done = 0;
    for (int64_t i = 0; i < fours; i += 4)
      done = pack_transposed(panel + i, stride, right.base + right.depth[0], outer + i, depth);
    for (int64_t k = fours == stride ? done : 0; k < depth; ++k) {
      float* to = panel + k * stride;
      if (stride != width) std::fill(to + width, to + stride, 0.0F);
      for (int64_t i = k < done ? fours : 0; i < width; ++i)
        to[i] = right.base[outer[i] + right.depth[k]];
    }
  }
}

struct TileArguments {
  std::array<const float*, kTileRows> rows;
  std::array<const float*, 8> ahead;  // Rows to fetch for a later tile, one at each k in turn.
  const int64_t* offsets;
  int64_t depth;
  int64_t stride;
  bool adds;
};

template <int kRows, int kVectors, bool kFetches>
HWY_NOINLINE void multiply_tile(const TileArguments& arguments, const float* panel, float* result) {
  Vector sums[kRows][kVectors];  // NOLINT(*-avoid-c-arrays)
  const float* rows[kRows];      // NOLINT(*-avoid-c-arrays)
  const int64_t stride = arguments.stride;
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    rows[i] = arguments.rows[i];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      sums[i][j] =
          arguments.adds ? hn::Load(kTag, result + i * stride + j * kLanes) : hn::Zero(kTag);
  }
  const int64_t* offsets = arguments.offsets;
  const int64_t depth = arguments.depth;
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, panel += kVectors * kLanes) {
    const int64_t offset = offsets[k];
    if constexpr (kFetches) hwy::Prefetch(arguments.ahead[k & 7] + offset);
    Vector right[kVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) right[j] = hn::Load(kTag, panel + j * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const Vector left = hn::Set(kTag, rows[i][offset]);
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      hn::Store(sums[i][j], kTag, result + i * stride + j * kLanes);
  }
}

template <int kVectors = kTileVectors>
HWY_INLINE void multiply_any_tile(const TileArguments& arguments, const float* panel, float* result,
                                  int64_t rows, int64_t width, bool fetches) {
  if constexpr (kVectors > 1) {
    if (width <= (kVectors - 1) * kLanes)
      return multiply_any_tile<kVectors - 1>(arguments, panel, result, rows, width, fetches);
  }
  if (rows <= 2) return multiply_tile<2, kVectors, false>(arguments, panel, result);
  if (rows <= 4) return multiply_tile<4, kVectors, false>(arguments, panel, result);
  (fetches ? multiply_tile<kTileRows, kVectors, true>
           : multiply_tile<kTileRows, kVectors, false>)(arguments, panel, result);
}

/// A tile's rows of the left operand stay in the first-level cache while the panels stream by.
void multiply(float* result, bool adds, const Block& left, const float* packed, int64_t rows,
              int64_t columns, int64_t depth, bool streams) {
  TileArguments arguments{{}, {}, left.depth, depth, round_up(columns, kLanes), adds};
  // Where rows are neighbours in memory, the next cache line is several tiles on.
  const int64_t lead = rows > 1 && left.outer[1] - left.outer[0] == 1 ? 8 * kTileRows : kTileRows;
  for (int64_t row = 0; row < rows; row += kTileRows) {
    const auto start_of = [&](int64_t i) {
      return left.base + left.outer[std::min(row + i, rows - 1)];
    };
    for (int i = 0; i < kTileRows; ++i) arguments.rows[i] = start_of(i);
    for (int i = 0; i < 8 && streams; ++i) arguments.ahead[i] = start_of(lead + i % kTileRows);
    for (int64_t column = 0; column < columns; column += kTileColumns) {
      multiply_any_tile(arguments, packed + column * depth,
                        result + row * arguments.stride + column, rows - row, columns - column,
                        streams && column == 0);
    }
  }
}

ProductTile choose_tile() { return {kLanes, kTileColumns, pack, multiply}; }

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_tile);

ProductTile product_tile() { return HWY_DYNAMIC_DISPATCH(choose_tile)(); }

}  // namespace surefit::cpu
#endif
