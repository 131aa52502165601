// The two 16-bit floats. They are formats for memory: arithmetic on them is done in float32. NVRTC
// compiles this file's text too, so it uses nothing from the standard library. The conversions have
// no branches, which lets a loop over them be vectorised, and never meet a denormal float32.
#ifndef SUREFIT_CORE_HALF_H_
#define SUREFIT_CORE_HALF_H_

#ifdef __CUDACC_RTC__
#define SUREFIT_HALF __device__ __forceinline__
#else
#define SUREFIT_HALF inline
#endif

namespace surefit {

#ifdef __CUDACC_RTC__
SUREFIT_HALF unsigned bits_of(float x) { return __float_as_uint(x); }
SUREFIT_HALF float float_of(unsigned bits) { return __uint_as_float(bits); }
#else
SUREFIT_HALF unsigned bits_of(float x) { return __builtin_bit_cast(unsigned, x); }
SUREFIT_HALF float float_of(unsigned bits) { return __builtin_bit_cast(float, bits); }
#endif

/// IEEE 754 binary16: 5 bits of exponent and 10 of fraction.
struct Float16 {
  unsigned short bits;

  Float16() = default;

  /// Rounds to the nearest, and at a tie to the even one.
  SUREFIT_HALF explicit Float16(float x) {
#ifdef __CUDACC_RTC__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const int size = static_cast<int>(bits_of(x) & 0x7FFFFFFF);
    // Below 2^-14 the steps are 2^-24 wide, as a float32's are from 0.5 on.
    const int small = static_cast<int>(bits_of(float_of(size) + 0.5F) - bits_of(0.5F));
    const int normal = (size - kRebias + 0xFFF + (size >> 13 & 1)) >> 13;
    const int finite = size < kRebias + (1 << 23) ? small : normal < kInfinity ? normal : kInfinity;
    bits = (bits_of(x) >> 16 & 0x8000) | (size > 0x7F800000 ? kInfinity | 0x200 : finite);
#endif
  }

  SUREFIT_HALF operator float() const {  // NOLINT(*-explicit-*)
#ifdef __CUDACC_RTC__
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
#else
    const int size = bits & 0x7FFF;
    const unsigned small = bits_of(static_cast<float>(size) * 0x1p-24F);
    const unsigned normal = (size << 13) + (size < kInfinity ? kRebias : 2 * kRebias);
    return float_of((bits & 0x8000U) << 16 | (size < 0x400 ? small : normal));
#endif
  }

 private:
  static constexpr int kInfinity = 0x7C00;
  static constexpr int kRebias = (127 - 15) << 23;  // The difference of the exponents' biases.
};

/// The upper half of a float32.
struct BFloat16 {
  unsigned short bits;

  BFloat16() = default;

  /// Rounds to the nearest, and at a tie to the even one.
  SUREFIT_HALF explicit BFloat16(float x) {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const unsigned all = bits_of(x);
    const bool is_nan = static_cast<int>(all & 0x7FFFFFFF) > 0x7F800000;
    bits = (is_nan ? all | 0x400000 : all + 0x7FFF + (all >> 16 & 1)) >> 16;
#endif
  }

  SUREFIT_HALF operator float() const {  // NOLINT(*-explicit-*)
    return float_of(static_cast<unsigned>(bits) << 16);
  }
};

}  // namespace surefit

#endif  // SUREFIT_CORE_HALF_H_
