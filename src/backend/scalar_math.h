// Scalar functions whose results must be the same on every device. The CPU back end includes this
// file and NVRTC compiles its text, so it uses nothing from the standard library's headers.
#ifndef SUREFIT_BACKEND_SCALAR_MATH_H_
#define SUREFIT_BACKEND_SCALAR_MATH_H_

#if defined(__CUDACC_RTC__) || defined(SUREFIT_EMULATOR)
#define SUREFIT_SCALAR __device__ __forceinline__
#else
#include <cmath>
#define SUREFIT_SCALAR inline
#endif

namespace surefit::scalar {

using Wide = unsigned long long;

// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
constexpr int kPhiloxRounds = 10;
constexpr unsigned kPhiloxFactor0 = 0xD2511F53U;
constexpr unsigned kPhiloxFactor1 = 0xCD9E8D57U;
constexpr unsigned kPhiloxKeyStep0 = 0x9E3779B9U;
constexpr unsigned kPhiloxKeyStep1 = 0xBB67AE85U;

struct Words {
  unsigned first, second, third, fourth;
};

SUREFIT_SCALAR Words philox(unsigned key0, unsigned key1, Wide counter) {
  Words x{static_cast<unsigned>(counter), static_cast<unsigned>(counter >> 32), 0, 0};
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const Wide left = static_cast<Wide>(kPhiloxFactor0) * x.first;
    const Wide right = static_cast<Wide>(kPhiloxFactor1) * x.third;
    x = {static_cast<unsigned>(right >> 32) ^ x.second ^ key0, static_cast<unsigned>(right),
         static_cast<unsigned>(left >> 32) ^ x.fourth ^ key1, static_cast<unsigned>(left)};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return x;
}

SUREFIT_SCALAR int random_bits(int key0, int key1, Wide position) {
  const Words x = philox(key0, key1, position / 4);
  const bool odd = position % 2 != 0;
  return static_cast<int>(position % 4 < 2 ? (odd ? x.second : x.first)
                                           : (odd ? x.fourth : x.third));
}

/// Place `position` of a random order of [0, count), found without the other places. A Feistel
/// network permutes the smallest range of whole bits that holds `count`, and is applied again
/// until it lands inside. At least 6 bits, and 12 rounds, keep short orders uniform.
SUREFIT_SCALAR int permuted(int key0, int key1, unsigned position, unsigned count) {
  int bits = 6;
  while ((count - 1) >> bits != 0) ++bits;
  const int low_bits = bits / 2;
  const Words key = philox(key0, key1, ~Wide{0});
  const auto scramble = [](unsigned x) {
    x = (x ^ x >> 16) * kPhiloxFactor0;
    x = (x ^ x >> 15) * kPhiloxFactor1;
    return x ^ x >> 16;
  };
  do {
    unsigned low = position & ((1U << low_bits) - 1);
    unsigned high = position >> low_bits;
    for (unsigned round = 0; round < 6; ++round) {
      low =
          (low + scramble((high ^ key.first) + round * (key.second | 1))) & ((1U << low_bits) - 1);
      high = (high + scramble((low ^ key.third) + round * (key.fourth | 1))) &
             ((1U << (bits - low_bits)) - 1);
    }
    position = high << low_bits | low;
  } while (position >= count);
  return static_cast<int>(position);
}

template <class T>
constexpr bool kIsReal = static_cast<T>(0.5) != 0;

SUREFIT_SCALAR float truncated_mod(float a, float b) { return fmodf(a, b); }
SUREFIT_SCALAR double truncated_mod(double a, double b) { return fmod(a, b); }
SUREFIT_SCALAR float nearest(float x) { return rintf(x); }
SUREFIT_SCALAR double nearest(double x) { return rint(x); }

/// Hides an int64 from the optimizer. For cards before Volta, NVRTC 12 turns `x < 0 ? 3 : 0`, and
/// the like with any other run of low bits, into an instruction that gives only the lowest bit.
template <class T>
SUREFIT_SCALAR T opaque(T x) {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ < 700
  if constexpr (sizeof(T) == 8 && !kIsReal<T>) asm("" : "+l"(x));
#endif
  return x;
}

// Python's division. Integers wrap, and give 0 for a divisor of 0.

template <class T>
SUREFIT_SCALAR T mod(T a, T b) {
  T rest = 0;
  if constexpr (kIsReal<T>) {
    rest = truncated_mod(a, b);
    if (rest == 0) return b < 0 ? -T(0) : T(0);
  } else if (b != 0 && b != -1) {
    rest = a % b;
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + opaque(b) : rest;
}

template <class T>
SUREFIT_SCALAR T floor_divide(T a, T b) {
  if constexpr (kIsReal<T>) {
    if (b == 0) return a / b;
    const T rest = truncated_mod(a, b);
    // a - rest is a whole multiple of b, so only rounding keeps the quotient from being whole.
    return nearest((a - rest) / b) - T(rest != 0 && (rest < 0) != (b < 0));
  } else {
    if (b == 0) return 0;
    if (b == -1) return static_cast<T>(Wide{0} - static_cast<Wide>(a));
    return a / b - T(a % b != 0 && (a < 0) != (b < 0));
  }
}

/// Truncates to [lowest, highest]. NaN gives 0.
template <class T, class Real>
SUREFIT_SCALAR T saturate(Real x, T lowest, T highest) {
  if (x >= static_cast<Real>(highest)) return highest;
  if (x > static_cast<Real>(lowest)) return static_cast<T>(x);
  return x <= static_cast<Real>(lowest) ? lowest : 0;
}

}  // namespace surefit::scalar

#endif  // SUREFIT_BACKEND_SCALAR_MATH_H_
