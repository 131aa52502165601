// As much of CUDA C++ as the generated kernels use, for g++. Standard headers would triple the
// time that each kernel takes to compile. SUREFIT_EMULATOR has the value that __CUDA_ARCH__ would.

#include "kernel_interface.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time, so its shared memory is simply the library's .bss section.
#define __shared__ static
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

// Not in .bss, which is overwritten before each block.
__attribute__((section(".data"))) const emulator::Runtime* emulated_runtime;
#define threadIdx (emulated_runtime->thread)
#define blockIdx (emulated_runtime->block)
#define blockDim (emulated_runtime->block_size)
#define gridDim (emulated_runtime->grid_size)
#define __syncthreads() emulated_runtime->barrier(__COUNTER__)

namespace emulator {

template <class... Parameters>
constexpr int parameter_count(void (*)(Parameters...)) {
  return sizeof...(Parameters);
}

/// A narrow parameter is the low half of its word.
template <class T>
T parameter_from(void* word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

template <int... Positions>
struct Unpack {
  template <class... Parameters>
  static void call(void (*kernel)(Parameters...), void* const* parameters) {
    kernel(parameter_from<Parameters>(parameters[Positions])...);
  }
};

template <auto Function>
void run(void* const* parameters) {
  Unpack<__integer_pack(parameter_count(Function))...>::call(Function, parameters);
}

inline int lane() { return threadIdx.x % kWarpSize; }

template <class T>
T read_lane(unsigned mask, T value, int source) {
  Offer offer{};
  __builtin_memcpy(&offer, &value, sizeof value);
  __builtin_memcpy(&value, emulated_runtime->exchange(mask, offer) + source, sizeof value);
  return value;
}

}  // namespace emulator

#define EMULATED_VECTORS(name, T)                            \
  struct alignas(2 * sizeof(T)) name##2 {                    \
    T x, y;                                                  \
  };                                                         \
  struct alignas(4 * sizeof(T)) name##4 {                    \
    T x, y, z, w;                                            \
  };                                                         \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATED_VECTORS(float, float)
EMULATED_VECTORS(int, int)
EMULATED_VECTORS(uint, unsigned)
EMULATED_VECTORS(uchar, unsigned char)

inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline void atomicMin(int* address, int value) {
  int seen = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (seen > value && !__atomic_compare_exchange_n(address, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED))
    continue;
}
inline unsigned __umulhi(unsigned a, unsigned b) { return (1ULL * a * b) >> 32; }

extern "C" {
double fabs(double), floor(double), ceil(double), rint(double), sqrt(double), exp(double),
    expm1(double), log(double), log1p(double), sin(double), cos(double), tanh(double), erf(double),
    pow(double, double), fmod(double, double);
float fabsf(float), floorf(float), ceilf(float), rintf(float), nearbyintf(float), truncf(float);
float sqrtf(float), expf(float), exp2f(float), expm1f(float), logf(float), log2f(float);
float log1pf(float), sinf(float), cosf(float), tanhf(float), erff(float);
float powf(float, float), fmodf(float, float), copysignf(float, float);
float fminf(float, float), fmaxf(float, float), fmaf(float, float, float);
}
inline float __expf(float x) { return expf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline bool isnan(float x) { return __builtin_isnan(x); }
inline bool isinf(float x) { return __builtin_isinf(x); }
inline bool isfinite(float x) { return __builtin_isfinite(x); }
inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
template <class A, class B>
auto min(A a, B b) {
  return a < b ? a : b;
}
template <class A, class B>
auto max(A a, B b) {
  return a > b ? a : b;
}

inline void __syncwarp(unsigned mask = ~0U) { emulated_runtime->exchange(mask, {}); }

template <class T>
auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emulator::read_lane(mask, +value, (emulator::lane() & -width) | (source & (width - 1)));
}

template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  const int lane = emulator::lane();
  const int source = lane ^ flipped;
  return emulator::read_lane(mask, +value, source / width > lane / width ? lane : source);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  const emulator::Offer* offers = emulated_runtime->exchange(mask, {predicate != 0});
  unsigned votes = 0;
  for (int lane = 0; lane < emulator::kWarpSize; ++lane) {
    if (offers[lane].words[0] == 1) votes |= 1U << lane;
  }
  return votes & mask;
}

inline void atomicMax(int* word, int value) { *word = max(*word, value); }

// The instructions of kernels/group_barrier.cuh and kernels/spread_gemm.cuh.

inline void sync_half_block() { emulated_runtime->barrier(emulator::kHalfBlockSite); }
inline unsigned load_acquiring(const unsigned* word) { return *word; }
inline void add_releasing(unsigned* word, unsigned value) { *word += value; }
inline void let_others_run() { emulated_runtime->pause(); }

inline float emulated_half(unsigned bits) {
  const unsigned size = bits & 0x7FFF;
  const unsigned bias = size >= 0x7C00 ? 224 : 112;
  const float x = size < 0x400 ? size * 0x1p-24F : __uint_as_float((size << 13) + (bias << 23));
  return (bits & 0x8000) != 0 ? -x : x;
}

inline unsigned to_float16_pair(float low, float high) {
  const auto bits = [](float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); };
  return bits(low) | unsigned{bits(high)} << 16;
}

inline unsigned multiply_float16_pairs(unsigned a, unsigned b) {
  return to_float16_pair(emulated_half(a) * emulated_half(b),
                         emulated_half(a >> 16) * emulated_half(b >> 16));
}

// The instructions of kernels/tensor_cores.cuh, which tells who holds what.

inline unsigned to_tf32(float x) { return __float_as_uint(x) + (x == x ? 0x1000 : 0); }

inline unsigned to_bfloat16_pair(float low, float high) {
  const auto rounded = [](float x) {
    const unsigned bits = __float_as_uint(x);
    return x == x ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : 0x7FFF;
  };
  return rounded(low) | rounded(high) << 16;
}

template <class Dot>
void emulated_mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2], Dot dot) {
  const emulator::Offer* offers =
      emulated_runtime->exchange(~0U, {a[0], a[1], a[2], a[3], b[0], b[1]});
  const int g = emulator::lane() / 4;
  const int t = emulator::lane() % 4;
  for (int i = 0; i < 4; ++i) {
    const int column = 2 * t + i % 2;
    for (int k = 0; k < 8; ++k) {
      c[i] += dot(offers[4 * g + k % 4].words[i / 2 + k / 4 * 2],
                  offers[4 * column + k % 4].words[4 + k / 4]);
    }
  }
}

inline void mma_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  emulated_mma(c, a, b, [](unsigned x, unsigned y) {
    return __uint_as_float(x & 0xFFFFE000) * __uint_as_float(y & 0xFFFFE000);
  });
}

inline void mma_bfloat16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  emulated_mma(c, a, b, [](unsigned x, unsigned y) {
    return __uint_as_float(x << 16) * __uint_as_float(y << 16) +
           __uint_as_float(x & 0xFFFF0000) * __uint_as_float(y & 0xFFFF0000);
  });
}

inline void mma_float16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  emulated_mma(c, a, b, [](unsigned x, unsigned y) {
    return emulated_half(x) * emulated_half(y) + emulated_half(x >> 16) * emulated_half(y >> 16);
  });
}

#if SUREFIT_EMULATOR >= 750
inline const emulator::Offer* exchange_rows(const unsigned* row) {
  const uint4 words = *reinterpret_cast<const uint4*>(row);
  return emulated_runtime->exchange(~0U, {words.x, words.y, words.z, words.w});
}

inline void load_matrices(unsigned (&to)[4], const unsigned* row) {
  const emulator::Offer* rows = exchange_rows(row);
  for (int m = 0; m < 4; ++m)
    to[m] = rows[8 * m + emulator::lane() / 4].words[emulator::lane() % 4];
}

inline void load_matrices_transposed(unsigned (&to)[4], const unsigned* row) {
  const emulator::Offer* rows = exchange_rows(row) + emulator::lane() % 4 * 2;
  const int g = emulator::lane() / 4;
  const auto element = [&](int r) { return rows[r].words[g / 2] >> g % 2 * 16 & 0xFFFF; };
  for (int m = 0; m < 4; ++m) to[m] = element(8 * m) | element(8 * m + 1) << 16;
}
#endif
