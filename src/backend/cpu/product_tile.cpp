#include "backend/cpu/product_tile.h"

#include <algorithm>
#include <array>

#include "core/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/product_tile.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int64_t;

// Tiles are arrays of vectors, which vectors of a size unknown to the compiler cannot form; the
// build leaves those instruction sets out.
constexpr Tag<float> kTag;
// The widest tile's sums take 12 of 16 vector registers, or 24 of 32.
constexpr int kTileVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kTileColumns = kTileVectors * kLanes;
// A narrower one has more rows, or its multiply-adds would wait for one another.
constexpr int kWideRows = 6;
constexpr int kNarrowRows = 8;
// Fetches are spread out, since a core can wait for only about ten at a time.
constexpr int64_t kFetchGap = 16;

bool is_consecutive(const int64_t* offsets, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

HWY_INLINE bool comes_in_runs(const int64_t* offsets, int64_t count, int64_t length) {
  for (int64_t i = 0; i < count; i += length) {
    if (i + length > count || !is_consecutive(offsets + i, length)) return false;
  }
  return true;
}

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
void pack_apart(float* to, int64_t stride, const Block& right, int64_t count, int64_t depth) {
  std::array<int64_t, kLanes> columns{};
  for (int64_t i = 0; i < kLanes; ++i) columns[i] = right.outer[std::min(i, count - 1)];
  for (int64_t k = 0; k < depth;) {
    const float* base = right.base + right.depth[k];
#if HWY_TARGET != HWY_SCALAR
    if (k + 4 <= depth && is_consecutive(right.depth + k, 4)) {
      const auto in = [&](int i) HWY_ATTR { return load_fours(kTag, base, columns.data() + i); };
      const std::array<Floats, 4> fours{in(0), in(1), in(2), in(3)};
      const Floats low0 = hn::InterleaveLower(kTag, fours[0], fours[2]);
      const Floats low1 = hn::InterleaveLower(kTag, fours[1], fours[3]);
      const Floats high0 = hn::InterleaveUpper(kTag, fours[0], fours[2]);
      const Floats high1 = hn::InterleaveUpper(kTag, fours[1], fours[3]);
      hn::Store(hn::InterleaveLower(kTag, low0, low1), kTag, to + k * stride);
      hn::Store(hn::InterleaveUpper(kTag, low0, low1), kTag, to + (k + 1) * stride);
      hn::Store(hn::InterleaveLower(kTag, high0, high1), kTag, to + (k + 2) * stride);
      hn::Store(hn::InterleaveUpper(kTag, high0, high1), kTag, to + (k + 3) * stride);
      k += 4;
      continue;
    }
#endif
    for (int64_t i = 0; i < kLanes; ++i) to[k * stride + i] = base[columns[i]];
    ++k;
  }
}

/// Panels of kTileColumns columns, the last perhaps fewer vectors wide, each k by k.
void pack(float* packed, const Block& right, int64_t columns, int64_t depth) {
  int64_t done = 0;
  if (is_consecutive(right.outer, columns)) {
    // Row by row, which reads the source in order.
    done = columns / kTileColumns * kTileColumns;
    for (int64_t k = 0; k < depth; ++k) {
      const float* row = right.base + right.outer[0] + right.depth[k];
      for (int64_t column = 0; column < done; column += kTileColumns) {
        float* to = packed + column * depth + k * kTileColumns;
        for (int64_t i = 0; i < kTileColumns; i += kLanes)
          hn::Store(hn::LoadU(kTag, row + column + i), kTag, to + i);
      }
    }
  }
  for (int64_t column = done; column < columns; column += kLanes) {
    const int64_t panel = column - column % kTileColumns;
    const int64_t stride = round_up(std::min(kTileColumns, columns - panel), kLanes);
    const int64_t count = std::min(kLanes, columns - column);
    float* to = packed + panel * depth + (column - panel);
    if (!is_consecutive(right.outer + column, count)) {
      pack_apart(to, stride, {right.base, right.outer + column, right.depth}, count, depth);
      continue;
    }
    for (int64_t k = 0; k < depth; ++k) {
      const float* from = right.base + right.outer[column] + right.depth[k];
      hn::Store(count == kLanes ? hn::LoadU(kTag, from) : load_first(from, count), kTag,
                to + k * stride);
    }
  }
}

/// What the tiles of one panel share.
struct PanelWork {
  const Block& left;
  int64_t rows, depth, result_stride;
  bool adds;
  const float* panel = nullptr;
  int64_t panel_stride = 0;
  Lookahead& ahead;
  int64_t pace = 0;  // Lines to fetch with each kFetchGap values of k.
};

/// Which elements of the left operand are neighbours. In a tile of one vector each multiply-add
/// has a load of its own, and AVX-512 does the two as one if the address is a register plus a
/// constant.
enum class Neighbours : std::uint8_t { Unknown, FourInDepth, AllRows };
constexpr bool kUsesNeighbours = kLanes == 16;

/// Keeps the compiler from folding the sum that made `pointer` into each address.
HWY_INLINE const float* in_one_register(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <int kRows, int kVectors, Neighbours kNeighbours = Neighbours::Unknown>
HWY_NOINLINE void multiply_tile(PanelWork& work, int64_t first_row, float* result,
                                int64_t fetches) {
  constexpr int kDepth = kNeighbours == Neighbours::FourInDepth ? 4 : 1;
  Floats sums[kRows][kVectors];  // NOLINT(*-avoid-c-arrays)
  const float* rows[kRows];      // NOLINT(*-avoid-c-arrays)
  const int64_t stride = work.result_stride;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    rows[i] = work.left.base + work.left.outer[std::min(first_row + i, work.rows - 1)];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      sums[i][j] = work.adds ? hn::Load(kTag, result + i * stride + j * kLanes) : hn::Zero(kTag);
  }
  const float* panel = work.panel;
  const int64_t panel_stride = work.panel_stride;
  const int64_t* offset = work.left.depth;
  const int64_t* const end = offset + work.depth;
  for (fetches = std::min(fetches, work.ahead.size()); offset < end;) {
    const int64_t* stop = end;
    if (fetches > 0) {
      work.ahead.fetch(std::min(fetches, work.pace));
      fetches -= work.pace;
      stop = offset + std::min(kFetchGap, end - offset);
    }
    do {
      Floats right[kDepth][kVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 4
      for (int k = 0; k < kDepth; ++k, panel += panel_stride) {
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) right[k][j] = hn::LoadU(kTag, panel + j * kLanes);
      }
      const float* left = nullptr;
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        left = kNeighbours == Neighbours::Unknown            ? rows[i] + *offset
               : kNeighbours == Neighbours::AllRows && i > 0 ? left + 1
                                                             : in_one_register(rows[i] + *offset);
#pragma GCC unroll 4
        for (int k = 0; k < kDepth; ++k) {
          const Floats factor = hn::Set(kTag, left[k]);
#pragma GCC unroll 4
          for (int j = 0; j < kVectors; ++j)
            sums[i][j] = hn::MulAdd(factor, right[k][j], sums[i][j]);
        }
      }
    } while ((offset += kDepth) < stop);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j)
      hn::Store(sums[i][j], kTag, result + i * stride + j * kLanes);
  }
}

template <int kVectors = kTileVectors>
HWY_INLINE void multiply_panel(PanelWork& work, float* result, int64_t width, int64_t fetches) {
  if constexpr (kVectors > 1) {
    if (width <= (kVectors - 1) * kLanes)
      return multiply_panel<kVectors - 1>(work, result, width, fetches);
  }
  constexpr int kRows = kVectors == kTileVectors ? kWideRows : kNarrowRows;
  const int64_t each = ceil_div(fetches, ceil_div(work.rows, kRows));
  work.pace = std::max<int64_t>(ceil_div(each, ceil_div(work.depth, kFetchGap)), 6);
  auto whole_tile = multiply_tile<kRows, kVectors>;
  if constexpr (kUsesNeighbours && kVectors == 1) {
    if (comes_in_runs(work.left.depth, work.depth, 4)) {
      whole_tile = multiply_tile<kRows, 1, Neighbours::FourInDepth>;
    } else if (comes_in_runs(work.left.outer, work.rows, kRows)) {
      whole_tile = multiply_tile<kRows, 1, Neighbours::AllRows>;
    }
  }
  for (int64_t row = 0; row < work.rows;) {
    const int64_t left = work.rows - row;
    float* to = result + row * work.result_stride;
    // Eight rows go as four and four, since a tile of two is half as fast.
    const bool in_fours = left <= 4 || (kRows == kWideRows && round_up(left, 2) == 8);
    if (!in_fours) {
      whole_tile(work, row, to, each);
      row += kRows;
    } else {
      (left > 2 ? multiply_tile<4, kVectors> : multiply_tile<2, kVectors>)(work, row, to, each);
      row += 4;
    }
  }
}

void multiply(float* result, bool adds, const Block& left, const Panels& right, int64_t rows,
              int64_t columns, int64_t depth, Lookahead& ahead, int64_t fetches) {
  PanelWork work{.left = left,
                 .rows = rows,
                 .depth = depth,
                 .result_stride = round_up(columns, kLanes),
                 .adds = adds,
                 .ahead = ahead};
  for (int64_t column = 0; column < columns; column += kTileColumns) {
    const int64_t width = std::min(kTileColumns, work.result_stride - column);
    work.panel = right.first + column * (right.stride == 0 ? depth : 1);
    work.panel_stride = right.stride == 0 ? width : right.stride;
    multiply_panel(work, result + column, width, ceil_div(fetches * width, work.result_stride));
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
