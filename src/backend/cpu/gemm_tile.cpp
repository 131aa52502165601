#include "backend/cpu/gemm_tile.h"

#include <algorithm>
#include <array>

#include "backend/cpu/gemm_packing.h"
#include "backend/cpu/routine.h"
#include "core/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gemm_tile.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int64_t;

// Fetches are spread out, since a core can wait for only about ten at a time.
constexpr int64_t kFetchGap = 16;

HWY_INLINE bool comes_in_fours(const int64_t* offsets, int64_t count) {
  int64_t apart = count % 4;
  for (int64_t i = 0; i + 4 <= count; i += 4) {
    const int64_t* four = offsets + i;
    apart |= (four[1] - four[0] - 1) | (four[2] - four[0] - 2) | (four[3] - four[0] - 3);
  }
  return apart == 0;
}

/// What the tiles of some neighbouring panels share.
struct PanelWork {
  Block left;
  int64_t rows, k_size, result_stride;
  bool adds;
  Lookahead* ahead;
  Batch batch{};
  const float* panel = nullptr;
  int64_t panel_stride = 0;
  int64_t panels = 1;  // More only if they are packed and whole.
  int64_t pace = 0;    // Lines to fetch with each kFetchGap values of k.
};

/// Calls `step(offset)` for every `kStep`-th k, with its offset in the left operand, and fetches
/// lines meanwhile.
template <int kStep, class Step>
HWY_INLINE void along_k(PanelWork& work, int64_t fetches, const Step& step) {
  const int64_t* offset = work.left.k_offsets;
  const int64_t* const end = offset + work.k_size;
  do {
    const int64_t* stop = end;
    if (fetches > 0) {
      work.ahead->fetch(std::min({fetches, work.pace, work.ahead->size()}));
      fetches -= work.pace;
      stop = offset + std::min(kFetchGap, end - offset);
    }
    do {
      step(*offset);
    } while ((offset += kStep) < stop);
  } while (offset < end);
}

/// Keeps the compiler from taking the sum apart, and adding it up again for every k.
HWY_INLINE const float* start_of_row(const PanelWork& work, int64_t row) {
  const float* start = work.left.base + work.left.outer[row];
  asm("" : "+r"(start));
  return start;
}

/// A multiply-add that stays in its place and in its register. Left to itself, GCC moves a tile's
/// sums about, and then has too few registers for them.
HWY_INLINE Floats with_product(Floats sum, Floats a, Floats b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return {raw};
#else
  return hn::MulAdd(a, b, sum);
#endif
}

/// Visits the vectors of a tile of the result, with one pointer for all its rows.
template <int kRows, int kVectors, class Visit>
HWY_INLINE void for_each_sum(float* row, int64_t stride, const Visit& visit) {
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, row += stride) {
    asm("" : "+r"(row));
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) visit(i, j, row + j * kLanes);
  }
}

/// Takes the tile that starts at row `first` through the panels, while its rows stay in the
/// first-level cache. Every `kStep` values of k are neighbours in the left operand, unless that is
/// turned. Longer steps take fewer instructions, which a core that runs two threads is short of.
template <int kRows, int kVectors, int kStep, bool kTurned>
HWY_INLINE void multiply_tile(PanelWork& work, int64_t first, float* result, int64_t fetches) {
  const int64_t panel_stride = kStep > 1 ? kVectors * kLanes : work.panel_stride;
  const float* rows[kRows];  // NOLINT(*-avoid-c-arrays)
  const bool is_whole = first + kRows <= work.rows;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    rows[i] = kTurned && i > 0       ? rows[0] + i
              : HWY_LIKELY(is_whole) ? start_of_row(work, first + i)
                                     : start_of_row(work, std::min(first + i, work.rows - 1));
  }
  const float* panel = work.panel;
  float* to = result + first * work.result_stride;
  for (int64_t panels = work.panels; panels > 0; --panels, to += kTileColumns) {
    Floats sums[kRows][kVectors];  // NOLINT(*-avoid-c-arrays)
    if (work.adds) {
      for_each_sum<kRows, kVectors>(to, work.result_stride, [&](int i, int j, float* at) HWY_ATTR {
        sums[i][j] = hn::Load(kTag, at);
      });
    } else {
#pragma GCC unroll 32
      for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(kTag);
    }
    along_k<kStep>(
        work, fetches, [&](int64_t offset) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
          for (int k = 0; k < kStep; ++k, panel += panel_stride) {
            Floats right[kVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 4
            for (int j = 0; j < kVectors; ++j) right[j] = hn::LoadU(kTag, panel + j * kLanes);
#pragma GCC unroll 8
            for (int i = 0; i < kRows; ++i) {
              const Floats factor = hn::Set(kTag, (rows[i] + (kTurned ? kRows * k : k))[offset]);
#pragma GCC unroll 4
              for (int j = 0; j < kVectors; ++j)
                sums[i][j] = with_product(sums[i][j], factor, right[j]);
            }
          }
        });
    for_each_sum<kRows, kVectors>(to, work.result_stride, [&](int i, int j, float* at) HWY_ATTR {
      hn::Store(sums[i][j], kTag, at);
    });
  }
}

/// The tiles that start at `some` rows, in each product of the batch.
template <int kRows, int kVectors, int kStep = 1, bool kTurned = false>
HWY_NOINLINE void multiply_tiles(const PanelWork& given, const Range& some, float* result,
                                 int64_t fetches) {
  PanelWork work = given;  // A copy, which the stores cannot be taken to change.
  const Range rows = some;
  for (int64_t count = work.batch.count; count > 0; --count) {
    for (int64_t first = rows.begin; first < rows.end; first += kRows)
      multiply_tile<kRows, kVectors, kStep, kTurned>(work, first, result, fetches);
    work.left.base += work.batch.left;
    work.panel += work.batch.right;
    result += work.batch.result;
  }
}

/// Spreads `fetches` lines over the tiles of this height, and returns those for each.
HWY_INLINE int64_t spread_fetches(PanelWork& work, int64_t height, int64_t fetches) {
  if (fetches == 0) return 0;
  const int64_t each = ceil_div(fetches, ceil_div(work.rows, height) * work.panels);
  work.pace = std::max<int64_t>(ceil_div(each, ceil_div(work.k_size, kFetchGap)), 6);
  return each;
}

template <int kVectors = kTileVectors>
HWY_INLINE void multiply_panel(PanelWork& work, float* result, int64_t width, int64_t fetches) {
  if constexpr (kVectors > 1) {
    if (width <= (kVectors - 1) * kLanes)
      return multiply_panel<kVectors - 1>(work, result, width, fetches);
  }
  constexpr int kRows = kVectors == kTileVectors ? kWideRows : kNarrowRows;
  auto whole_tiles = multiply_tiles<kRows, kVectors>;
  auto short_tiles = multiply_tiles<4, kVectors>;
  if (work.panel_stride == width && comes_in_fours(work.left.k_offsets, work.k_size)) {
    whole_tiles = multiply_tiles<kRows, kVectors, 4>;
    short_tiles = multiply_tiles<4, kVectors, 4>;
  }
  if constexpr (kRows == kWideRows) {
    if (work.panel_stride == width && work.left.is_turned && work.k_size % 4 == 0)
      whole_tiles = multiply_tiles<kRows, kVectors, 4, true>;
  }
  const int64_t lines = spread_fetches(work, kRows, fetches);
  int64_t rest = work.rows % kRows > 4 ? 0 : work.rows % kRows;
  // Eight rows go as four and four, since a tile of two is half as fast.
  if (kRows == kWideRows && rest > 0 && rest <= 2 && work.rows > kRows) rest += kRows;
  whole_tiles(work, {0, work.rows - rest}, result, lines);
  if (rest == 0) return;
  (rest > 2 ? short_tiles : multiply_tiles<2, kVectors>)(work, {work.rows - rest, work.rows},
                                                         result, lines);
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// With a single vector of columns, each multiply-add would need a load of its own. So these tiles
// load four neighbours of the left operand at once, and have a vector for every four columns: lane
// 4g + t of vector j is neighbour t times column 4j + g.

/// Swaps lanes 4g + j and 4j + g.
HWY_INLINE Floats crossed(Floats row) {
  static constexpr std::array<std::int32_t, kLanes> kOrder{0, 4, 8,  12, 1, 5, 9,  13,
                                                           2, 6, 10, 14, 3, 7, 11, 15};
  return hn::TableLookupLanes(row, hn::SetTableIndices(kTag, kOrder.data()));
}

HWY_INLINE Four crossed(const Four& rows) {
  return {crossed(rows[0]), crossed(rows[1]), crossed(rows[2]), crossed(rows[3])};
}

/// Column 4j + g of a row in each lane 4g + t.
HWY_INLINE Floats four_columns(Floats row, int j) {
  const Tag<std::int32_t> d;
  const Ints columns = hn::Add(hn::ShiftRight<2>(hn::Iota(d, 0)), hn::Set(d, 4 * j));
  return hn::TableLookupLanes(row, hn::IndicesFromVec(kTag, columns));
}

/// The neighbours are four rows, or else four values of k, for which the panel is interleaved.
template <int kHeight, int kVectors, bool kOfRows>
HWY_NOINLINE void multiply_fours(PanelWork& work, int64_t first_row, float* result,
                                 int64_t fetches) {
  constexpr int kRowsEach = kOfRows ? 4 : 1;
  const Floats zero = hn::Zero(kTag);
  Four sums[kHeight];          // NOLINT(*-avoid-c-arrays)
  const float* rows[kHeight];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 6
  for (int i = 0; i < kHeight; ++i) {
    rows[i] = start_of_row(work, std::min(first_row + i * kRowsEach, work.rows - kRowsEach));
    sums[i] = kOfRows && work.adds ? transposed(crossed(load_four(result + 4 * i * kLanes, kLanes)))
                                   : Four{zero, zero, zero, zero};
  }
  const float* panel = work.panel;
  const int64_t panel_step = kOfRows ? work.panel_stride : 4 * kLanes;
  along_k<4 / kRowsEach>(
      work, fetches, [&](int64_t offset) HWY_ATTR __attribute__((always_inline)) {
        Floats right[kVectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j)
          right[j] = kOfRows ? four_columns(hn::LoadU(kTag, panel), j)
                             : hn::LoadU(kTag, panel + j * kLanes);
        panel += panel_step;
#pragma GCC unroll 6
        for (int i = 0; i < kHeight; ++i) {
          const Floats factors = hn::LoadDup128(kTag, rows[i] + offset);
#pragma GCC unroll 4
          for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factors, right[j], sums[i][j]);
        }
      });
#pragma GCC unroll 6
  for (int i = 0; i < kHeight; ++i) {
    const Four parts = transposed(sums[i]);
    float* to = result + i * kRowsEach * kLanes;
    if constexpr (kOfRows) {
      store_four(crossed(parts), to, kLanes);
    } else {
      const Floats total =
          crossed(hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3])));
      hn::Store(work.adds ? hn::Add(hn::Load(kTag, to), total) : total, kTag, to);
    }
  }
}

template <bool kOfRows, int kVectors = 4>
void multiply_panel_in_fours(PanelWork& work, float* result, int64_t columns, int64_t fetches) {
  if constexpr (kVectors > 1) {
    if (columns <= 4 * (kVectors - 1))
      return multiply_panel_in_fours<kOfRows, kVectors - 1>(work, result, columns, fetches);
  }
  constexpr int64_t kRows = kOfRows ? 4 * kWideRows : kWideRows;
  const int64_t lines = spread_fetches(work, kRows, fetches);
  for (int64_t row = 0; row < work.rows; row += kRows) {
    const bool is_whole = work.rows - row > kRows / 2;
    (is_whole ? multiply_fours<kWideRows, kVectors, kOfRows>
              : multiply_fours<kWideRows / 2, kVectors, kOfRows>)(work, row,
                                                                  result + row * work.result_stride,
                                                                  lines);
  }
}

/// False if the GEMM does not suit these tiles.
bool multiply_narrow(PanelWork& work, float* result, const Panels& right, int64_t columns,
                     int64_t fetches) {
  if (right.is_interleaved) {
    multiply_panel_in_fours<false>(work, result, columns, fetches);
  } else if (work.result_stride == kLanes && work.rows > 16 &&
             comes_in_fours(work.left.outer, work.rows)) {
    multiply_panel_in_fours<true>(work, result, columns, fetches);
  } else {
    return false;
  }
  return true;
}

void interleave(float* packed, int64_t k_size) {
  for (int64_t k = 0; k < k_size; k += 4)
    store_four(transposed(crossed(load_four(packed + k * kLanes, kLanes))), packed + k * kLanes,
               kLanes);
}
#else
bool multiply_narrow(PanelWork&, float*, const Panels&, int64_t, int64_t) { return false; }
constexpr decltype(GemmTile::interleave) interleave = nullptr;
#endif

void multiply_panels(PanelWork& work, float* result, const Panels& right, int64_t columns,
                     int64_t fetches) {
  const int64_t all = work.result_stride;
  for (int64_t column = 0; column < columns; column += work.panels * kTileColumns) {
    const int64_t width = std::min(kTileColumns, all - column);
    work.panels = right.stride == 0 ? std::max<int64_t>((all - column) / kTileColumns, 1) : 1;
    work.panel = right.first + column * (right.stride == 0 ? work.k_size : 1);
    work.panel_stride = right.stride == 0 ? width : right.stride;
    if (work.batch.count == 1 && multiply_narrow(work, result, right, columns, fetches)) return;
    multiply_panel(work, result + column, width,
                   fetches == 0 ? 0 : ceil_div(fetches * width * work.panels, all));
  }
}

void multiply(float* result, bool adds, const Block& left, const Panels& right, int64_t rows,
              int64_t columns, int64_t k_size, Lookahead& ahead, int64_t fetches) {
  PanelWork work{left, rows, k_size, round_up(columns, kLanes), adds, &ahead};
  multiply_panels(work, result, right, columns, fetches);
}

void multiply_batch(float* result, bool adds, const Block& left, const Panels& right, int64_t rows,
                    int64_t columns, int64_t k_size, const Batch& batch) {
  PanelWork work{left, rows, k_size, round_up(columns, kLanes), adds, nullptr, batch};
  multiply_panels(work, result, right, columns, 0);
}

constexpr int kDotColumns = 4;

/// Adds to `kRows` by kDotColumns results. Past the last of `columns` it repeats that one.
template <int kRows>
HWY_NOINLINE void dot_tile(float* result, int64_t stride, const Block& left, const Block& right,
                           int64_t columns, int64_t k_size) {
  std::array<std::array<Floats, kDotColumns>, kRows> sums;
  for (auto& row : sums) row.fill(hn::Zero(kTag));
  const auto add = [&](int64_t k, const auto& load) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int j = 0; j < kDotColumns; ++j) {
      const int64_t start = right.outer[std::min<int64_t>(j, columns - 1)] + right.k_offsets[0];
      const Floats column = load(right.base + start + k);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i)
        sums[i][j] =
            hn::MulAdd(load(left.base + left.outer[i] + left.k_offsets[0] + k), column, sums[i][j]);
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= k_size; k += kLanes)
    add(k, [](const float* from) HWY_ATTR { return hn::LoadU(kTag, from); });
  if (k < k_size) add(k, [&](const float* from) HWY_ATTR { return load_first(from, k_size - k); });
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < std::min<int64_t>(kDotColumns, columns); ++j)
      result[i * stride + j] += hn::GetLane(hn::SumOfLanes(kTag, sums[i][j]));
  }
}

void dots(float* result, bool adds, const Block& left, const Block& right, int64_t rows,
          int64_t columns, int64_t k_size) {
  constexpr int kMostRows = kTileVectors;  // As many as the registers hold.
  const int64_t stride = round_up(columns, kLanes);
  if (!adds) std::fill_n(result, rows * stride, 0.0F);
  for (int64_t column = 0; column < columns; column += kDotColumns) {
    for (int64_t row = 0; row < rows;) {
      const bool is_whole = rows - row >= kMostRows;
      (is_whole ? dot_tile<kMostRows>
                : dot_tile<1>)(result + row * stride + column, stride,
                               {left.base, left.outer + row, left.k_offsets},
                               {right.base, right.outer + column, right.k_offsets},
                               columns - column, k_size);
      row += is_whole ? kMostRows : 1;
    }
  }
}

GemmTile choose_tile() {
  const auto [pack, turn] = gemm_packing();
  return {kLanes, kTileColumns, pack, interleave, turn, multiply, multiply_batch, dots};
}

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_tile);

GemmTile gemm_tile() { return HWY_DYNAMIC_DISPATCH(choose_tile)(); }

}  // namespace surefit::cpu
#endif
