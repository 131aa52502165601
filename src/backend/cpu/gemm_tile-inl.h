// What the register tile and the packing of its operands agree on.

// Highway includes this file once for each instruction set.
#if defined(SUREFIT_GEMM_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SUREFIT_GEMM_TILE_INL_H_
#undef SUREFIT_GEMM_TILE_INL_H_
#else
#define SUREFIT_GEMM_TILE_INL_H_
#endif

#include <array>
#include <cstdint>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {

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

using Four = std::array<Floats, 4>;

#if HWY_TARGET != HWY_SCALAR
/// Transposes the 4 x 4 matrix that the vectors hold in each group of four lanes.
HWY_INLINE Four transposed(const Four& in) {
  const Floats low0 = hn::InterleaveLower(kTag, in[0], in[2]);
  const Floats low1 = hn::InterleaveLower(kTag, in[1], in[3]);
  const Floats high0 = hn::InterleaveUpper(kTag, in[0], in[2]);
  const Floats high1 = hn::InterleaveUpper(kTag, in[1], in[3]);
  return {hn::InterleaveLower(kTag, low0, low1), hn::InterleaveUpper(kTag, low0, low1),
          hn::InterleaveLower(kTag, high0, high1), hn::InterleaveUpper(kTag, high0, high1)};
}

HWY_INLINE Four load_four(const float* from, int64_t stride) {
  return {hn::LoadU(kTag, from), hn::LoadU(kTag, from + stride), hn::LoadU(kTag, from + 2 * stride),
          hn::LoadU(kTag, from + 3 * stride)};
}

HWY_INLINE void store_four(const Four& four, float* to, int64_t stride) {
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) hn::Store(four[i], kTag, to + i * stride);
}

#endif

}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
