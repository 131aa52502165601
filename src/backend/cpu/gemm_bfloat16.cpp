#include "backend/cpu/gemm_bfloat16.h"

#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <array>

#include "backend/cpu/routine.h"
#include "backend/cpu/vector_ops.h"
#include "core/os/machine.h"

// Highway has neither of the two units.
#define SUREFIT_AVX512 __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq")))
#define SUREFIT_PAIRS __attribute__((target("avx512f,avx512bw,avx512vl,avx512dq,avx512bf16")))
#define SUREFIT_AMX __attribute__((target("amx-tile,amx-bf16")))

namespace surefit::cpu {
namespace {

using std::int64_t;

// Both operands are packed in squares of 16 x 16 pairs, each pair two neighbours along k. A square
// of the left operand goes row by row, and one of the right operand pair by pair. The squares of
// 16 rows, or columns, follow one another along k. A pair is held as a float.
constexpr int64_t kSide = 16, kSquare = kSide * kSide;
constexpr int64_t kPanel = 4 * kSide;  // The columns of a float32 panel, with AVX-512.

int64_t floats_for_a_side(int64_t k_size) { return ceil_div(k_size, kPairedK) * kSquare; }

SUREFIT_AVX512 __m512 load_first(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps((1U << std::clamp<int64_t>(count, 0, kSide)) - 1, from);
}

/// Lane i is the pair of lane i of `even` and lane i of `odd`.
SUREFIT_AVX512 __m512 paired(__m512 even, __m512 odd) {
  constexpr __mmask32 kUpperHalves = 0xAAAAAAAA;
  return _mm512_castsi512_ps(_mm512_mask_blend_epi16(
      kUpperHalves, _mm512_maskz_srli_epi32(0xFFFF, _mm512_castps_si512(even), 16),
      _mm512_castps_si512(odd)));
}

/// Writes one row of each square, from `k_size` consecutive floats.
SUREFIT_AVX512 void pair_along(float* to, const float* from, int64_t k_size) {
  const __m512i evens = _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0);
  const __m512i odds = _mm512_or_epi32(evens, _mm512_set1_epi32(1));
  for (int64_t k = 0; k < k_size; k += kPairedK, to += kSquare) {
    const bool is_whole = k + kPairedK <= k_size;
    const __m512 low = is_whole ? _mm512_loadu_ps(from + k) : load_first(from + k, k_size - k);
    const __m512 high = is_whole ? _mm512_loadu_ps(from + k + kSide)
                                 : load_first(from + k + kSide, k_size - k - kSide);
    _mm512_store_ps(to, paired(_mm512_permutex2var_ps(low, evens, high),
                               _mm512_permutex2var_ps(low, odds, high)));
  }
}

/// Pairs 16 columns, whose row k is at `row_of(k)`.
template <class RowOf>
SUREFIT_AVX512 void pair_down(float* to, int64_t columns, int64_t k_size, const RowOf& row_of) {
  const auto row = [&](int64_t k) SUREFIT_AVX512 {
    return k < k_size ? load_first(row_of(k), columns) : _mm512_setzero_ps();
  };
  for (int64_t k = 0; k < round_up(k_size, kPairedK); k += 2, to += kSide)
    _mm512_store_ps(to, paired(row(k), row(k + 1)));
}

void pack(float* packed, const Block& right, int64_t columns, int64_t k_size) {
  static const auto pack_floats = gemm_tile().pack;
  thread_local Scratch scratch;
  auto* turned = scratch.reserve<float>(kSide * kMostPairedK);
  for (int64_t first = 0; first < columns; first += kSide, packed += floats_for_a_side(k_size)) {
    const int64_t count = std::min(kSide, columns - first);
    if (is_consecutive(right.outer + first, count)) {
      const float* corner = right.base + right.outer[first];
      pair_down(packed, count, k_size, [&](int64_t k) { return corner + right.k_offsets[k]; });
    } else {
      pack_floats(turned, {right.base, right.outer + first, right.k_offsets}, count, k_size);
      pair_down(packed, count, k_size, [&](int64_t k) { return turned + k * kSide; });
    }
  }
}

/// Packs up to kPairedRows rows of the left operand. What it leaves in the others is never used.
const float* pack_left(const Block& left, int64_t rows, int64_t k_size) {
  static const auto pack_floats = gemm_tile().pack;
  thread_local Scratch squares, scratch;
  auto* packed = squares.reserve<float>(2 * floats_for_a_side(kMostPairedK));
  auto* turned = scratch.reserve<float>(kPairedRows * kPanel);
  const auto row_in_square = [&](int64_t row) {
    return packed + row / kSide * floats_for_a_side(k_size) + row % kSide * kSide;
  };
  for_pieces({0, k_size}, kPanel, [&](const Range& ks) {
    // As a right operand, the block's transpose is copied so that its rows lie along k.
    const bool is_in_place = is_consecutive(left.k_offsets + ks.begin, ks.size());
    if (!is_in_place)
      pack_floats(turned, {left.base, left.k_offsets + ks.begin, left.outer}, ks.size(), rows);
    for (int64_t row = 0; row < rows; ++row) {
      pair_along(row_in_square(row) + floats_for_a_side(ks.begin),
                 is_in_place ? left.base + left.outer[row] + left.k_offsets[ks.begin]
                             : turned + row * round_up(ks.size(), kSide),
                 ks.size());
    }
  });
  return packed;
}

/// Up to 32 x 32 results.
struct Corner {
  float* result;
  int64_t stride;
  bool adds;
  const float *left, *right;
  int64_t side;  ///< The floats of 16 rows or columns.
  int64_t rows;
};

template <int kVectors>
SUREFIT_PAIRS void multiply_by_vectors(const Corner& at) {
  constexpr int kRows = 8;
  for (int64_t first = 0; first < at.rows; first += kRows) {
    float* result = at.result + first * at.stride;
    const float* left = at.left + first / kSide * at.side + first % kSide * kSide;
    __m512 sums[kRows * kVectors];  // NOLINT(*-avoid-c-arrays)
    const auto place = [&](int i) {
      return result + i / kVectors * at.stride + i % kVectors * kSide;
    };
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] = at.adds ? _mm512_load_ps(place(i)) : _mm512_setzero_ps();
    for (int64_t square = 0; square < at.side; square += kSquare) {
      for (int64_t pair = 0; pair < kSide; ++pair) {
#pragma GCC unroll 16
        for (int i = 0; i < kRows * kVectors; ++i) {
          const __m512 factor = _mm512_set1_ps(left[square + i / kVectors * kSide + pair]);
          const __m512 right =
              _mm512_load_ps(at.right + i % kVectors * at.side + square + pair * kSide);
          sums[i] = _mm512_dpbf16_ps(sums[i], reinterpret_cast<__m512bh>(factor),
                                     reinterpret_cast<__m512bh>(right));
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) _mm512_store_ps(place(i), sums[i]);
  }
}

/// Tiles 0 to 3 hold the sums, 4 and 5 the left operand, and 6 and 7 the right one.
template <bool kIsWide>
SUREFIT_AMX void multiply_by_tiles(const Corner& at) {
  constexpr int64_t kRowBytes = 4 * kSide;
  float* lower = at.result + kSide * at.stride;
  const int64_t stride = 4 * at.stride;
  asm volatile("" ::: "memory");  // GCC does not know that a tile's load reads memory.
  if (at.adds) {
    _tile_loadd(0, at.result, stride);
    _tile_loadd(2, lower, stride);
    if constexpr (kIsWide) _tile_loadd(1, at.result + kSide, stride);
    if constexpr (kIsWide) _tile_loadd(3, lower + kSide, stride);
  } else {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  for (int64_t square = 0; square < at.side; square += kSquare) {
    _tile_loadd(4, at.left + square, kRowBytes);
    _tile_stream_loadd(6, at.right + square, kRowBytes);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(5, at.left + at.side + square, kRowBytes);
    _tile_dpbf16ps(2, 5, 6);
    if constexpr (kIsWide) {
      _tile_stream_loadd(7, at.right + at.side + square, kRowBytes);
      _tile_dpbf16ps(1, 4, 7);
      _tile_dpbf16ps(3, 5, 7);
    }
  }
  _tile_stored(0, at.result, stride);
  _tile_stored(2, lower, stride);
  if constexpr (kIsWide) _tile_stored(1, at.result + kSide, stride);
  if constexpr (kIsWide) _tile_stored(3, lower + kSide, stride);
}

SUREFIT_AMX void configure_tiles() {
  // Palette 1, with eight tiles of 16 rows of 64 bytes.
  alignas(64) static constexpr std::array<std::uint8_t, 64> kShapes{
      1,  0,  0,  0,  0,  0,  0,  0, 0,  0, 0,  0, 0,  0, 0,  0,  //
      64, 0,  64, 0,  64, 0,  64, 0, 64, 0, 64, 0, 64, 0, 64, 0,  //
      0,  0,  0,  0,  0,  0,  0,  0, 0,  0, 0,  0, 0,  0, 0,  0,  //
      16, 16, 16, 16, 16, 16, 16, 16};
  _tile_loadconfig(kShapes.data());
}

template <BFloat16Unit kUnit>
void multiply(float* result, bool adds, const Block& left, const Panels& right, int64_t rows,
              int64_t columns, int64_t k_size, Lookahead& ahead, int64_t fetches) {
  constexpr bool kHasTiles = kUnit == BFloat16Unit::Amx;
  // Another library on this thread may have changed the shapes since the last call.
  if (kHasTiles) configure_tiles();
  const int64_t stride = round_up(columns, kSide), side = floats_for_a_side(k_size);
  const int64_t pace = ceil_div(fetches, ceil_div(rows, kPairedRows) * ceil_div(stride, 2 * kSide));
  for_pieces({0, rows}, kPairedRows, [&](const Range& some) {
    const float* squares =
        pack_left({left.base, left.outer + some.begin, left.k_offsets}, some.size(), k_size);
    for (int64_t column = 0; column < stride; column += 2 * kSide) {
      ahead.fetch(std::min(pace, ahead.size()));
      const Corner at{result + some.begin * stride + column, stride, adds,       squares,
                      right.first + column / kSide * side,   side,   some.size()};
      if (column + kSide < stride) {
        (kHasTiles ? multiply_by_tiles<true> : multiply_by_vectors<2>)(at);
      } else {
        (kHasTiles ? multiply_by_tiles<false> : multiply_by_vectors<1>)(at);
      }
    }
  });
}

}  // namespace

BFloat16Unit best_bfloat16_unit() {
  if (instruction_set() != "AVX-512") return BFloat16Unit::None;
  static const BFloat16Unit unit = !os::has_bfloat16_vectors()   ? BFloat16Unit::None
                                   : os::enable_bfloat16_tiles() ? BFloat16Unit::Amx
                                                                 : BFloat16Unit::Avx512;
  return unit;
}

GemmTile bfloat16_tile(BFloat16Unit unit) {
  if (unit == BFloat16Unit::None) return gemm_tile();
  return {.lanes = kSide,
          .columns = 2 * kSide,
          .pack = pack,
          .interleave = nullptr,
          .turn = nullptr,
          .multiply = unit == BFloat16Unit::Amx ? multiply<BFloat16Unit::Amx>
                                                : multiply<BFloat16Unit::Avx512>,
          .multiply_batch = nullptr,
          .dots = nullptr,
          .takes_pairs = true};
}

}  // namespace surefit::cpu

#else

namespace surefit::cpu {

BFloat16Unit best_bfloat16_unit() { return BFloat16Unit::None; }
GemmTile bfloat16_tile(BFloat16Unit /*unit*/) { return gemm_tile(); }

}  // namespace surefit::cpu

#endif
