// What every generated kernel starts with. It follows the text of core/half.h and scalar_math.h.

constexpr int kBlockThreads = 256;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

// These declare `shared`. Swizzled tiles repeat every 1,024 bytes, and must start at a multiple.
#define SUREFIT_STATIC_SHARED(floats) __shared__ __align__(1024) float shared[floats]
#ifdef SUREFIT_EMULATOR
#define SUREFIT_DYNAMIC_SHARED SUREFIT_STATIC_SHARED
#else
extern __shared__ __align__(1024) float dynamic_shared[];
#define SUREFIT_DYNAMIC_SHARED(floats) float* const shared = dynamic_shared
#endif

/// Elements that one instruction moves.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};

template <int kCount, class T>
SUREFIT_SCALAR Pack<T, kCount> load(const T* first) {
  return *reinterpret_cast<const Pack<T, kCount>*>(first);
}

template <int kCount, class T>
SUREFIT_SCALAR void store(T* first, const Pack<T, kCount>& values) {
  *reinterpret_cast<Pack<T, kCount>*>(first) = values;
}

template <class T>
constexpr bool kIsBFloat16 = false;
template <>
constexpr bool kIsBFloat16<surefit::BFloat16> = true;

/// One of the two 16-bit floats in a word.
template <class T>
SUREFIT_SCALAR float half_of(unsigned word, bool is_upper) {
  if constexpr (kIsBFloat16<T>) return __uint_as_float(is_upper ? word & 0xFFFF0000U : word << 16);
  T half;
  half.bits = is_upper ? word >> 16 : word;
  return half;
}

/// Rounds floats to T and stores them. One instruction rounds two bfloat16s and packs them.
template <class T, int kCount>
SUREFIT_SCALAR void store_rounded(T* first, const float (&values)[kCount]) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsBFloat16<T> && kCount % 2 == 0) {
    Pack<unsigned, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i)
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
          : "=r"(pairs.at[i])
          : "f"(values[2 * i + 1]), "f"(values[2 * i]));
    return store(reinterpret_cast<unsigned*>(first), pairs);
  }
#endif
  Pack<T, kCount> rounded;
#pragma unroll
  for (int i = 0; i < kCount; ++i) rounded.at[i] = T(values[i]);
  store(first, rounded);
}

/// In a graph, a kernel may be started as soon as the blocks of the one before it have ended, which
/// hides part of the cost of starting it. It waits here until their writes can be seen. Starting it
/// any earlier, with launch_dependents, measures slower.
SUREFIT_SCALAR void wait_for_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");

#endif
}

// One function for each ScalarOp, under its name. Integers go through unsigned, which wraps.
namespace op {

using surefit::scalar::floor_divide;
using surefit::scalar::kIsReal;
using surefit::scalar::mod;
using surefit::scalar::opaque;
using surefit::scalar::Wide;

template <class T>
SUREFIT_SCALAR auto wrapping(T x) {
  if constexpr (kIsReal<T>) {
    return x;
  } else {
    return Wide(x);
  }
}
template <class T>
SUREFIT_SCALAR T add(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}
template <class T>
SUREFIT_SCALAR T subtract(T a, T b) {
  return static_cast<T>(wrapping(a) - wrapping(b));
}
template <class T>
SUREFIT_SCALAR T multiply(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}
template <class T>
SUREFIT_SCALAR T negate(T x) {
  return static_cast<T>(-wrapping(x));
}
template <class T>
SUREFIT_SCALAR T abs(T x) {
  return x < 0 ? negate(x) : x;
}

template <class T>
SUREFIT_SCALAR T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
SUREFIT_SCALAR T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
#if __CUDA_ARCH__ >= 800
SUREFIT_SCALAR float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
SUREFIT_SCALAR float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <class T>
SUREFIT_SCALAR T divide(T a, T b) {
  return a / b;
}
SUREFIT_SCALAR float pow(float a, float b) { return powf(a, b); }
SUREFIT_SCALAR double pow(double a, double b) { return ::pow(a, b); }

#define SUREFIT_REAL(name, function)                            \
  SUREFIT_SCALAR float name(float x) { return function##f(x); } \
  SUREFIT_SCALAR double name(double x) { return ::function(x); }
SUREFIT_REAL(abs, fabs)
SUREFIT_REAL(floor, floor)
SUREFIT_REAL(ceil, ceil)
SUREFIT_REAL(round, rint)
SUREFIT_REAL(sqrt, sqrt)
SUREFIT_REAL(exp, exp)
SUREFIT_REAL(expm1, expm1)
SUREFIT_REAL(log, log)
SUREFIT_REAL(log1p, log1p)
SUREFIT_REAL(sin, sin)
SUREFIT_REAL(cos, cos)
SUREFIT_REAL(tanh, tanh)
SUREFIT_REAL(erf, erf)

/// For an `x` that has just been rounded. It is rounded once more, which at most doubles the error
/// that it brings along, and saves three instructions in four.
SUREFIT_SCALAR float exp_of_rounded(float x) { return __expf(x); }

/// 1 / (1 + exp(x)), within 2e-7, in a fifth of the instructions and without a branch.
SUREFIT_SCALAR float one_over_one_plus_exp(float x) { return __fdividef(1, 1 + __expf(x)); }

/// For 1 + erf(x), as in a GELU. It takes half the instructions and is within 3e-7, but near 0 that
/// is no small share of the result. The polynomial is a minimax fit of log2(erfc(t)) / t.
SUREFIT_SCALAR float erf_beside_one(float x) {
  const float t = fabsf(x);
  // NVRTC may leave a loop over these terms rolled, with the terms in local memory.
  float sum = fmaf(-4.5357825e-05F, t, 0.000445501268F);
  sum = fmaf(fmaf(fmaf(sum, t, -0.00148942112F), t, -0.000774662709F), t, 0.0282537099F);
  sum = fmaf(fmaf(fmaf(sum, t, -0.148481622F), t, -0.918416381F), t, -1.62790859F);
  return copysignf(1 - exp2f(t * sum), x);
}

template <class T>
SUREFIT_SCALAR int equal(T a, T b) {
  return a == b;
}
template <class T>
SUREFIT_SCALAR int not_equal(T a, T b) {
  return a != b;
}
template <class T>
SUREFIT_SCALAR int less(T a, T b) {
  return opaque(a) < opaque(b);
}
template <class T>
SUREFIT_SCALAR int less_equal(T a, T b) {
  return opaque(a) <= opaque(b);
}
SUREFIT_SCALAR int logical_and(int a, int b) { return a & b; }
SUREFIT_SCALAR int logical_or(int a, int b) { return a | b; }
template <class T>
SUREFIT_SCALAR T select(int condition, T a, T b) {
  return condition != 0 ? a : b;
}
SUREFIT_SCALAR int shift_right(int x, int bits) {
  return static_cast<int>(static_cast<unsigned>(x) >> bits);
}

/// Notes a failure in a register: a store here would keep later loads from starting early.
template <class T>
SUREFIT_SCALAR T check_index(T index, T limit, bool& failed) {
  const bool inside = index >= 0 && index < limit;
  failed |= !inside;
  return inside ? index : 0;
}

// Casts to a value that `Stored` can hold, in a register of the type `Held`.
template <class Stored, class Held, class T>
SUREFIT_SCALAR Held to_real(T x) {
  return static_cast<Stored>(static_cast<Held>(x));
}
#if __CUDA_ARCH__ >= 800
// The instruction for a pair has a higher rate than that for one, and leaves a float32.
template <>
SUREFIT_SCALAR float to_real<surefit::BFloat16, float, float>(float x) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x), "f"(0.0F));
  return __uint_as_float(pair);
}
#endif
template <class Stored, class Held, class T>
SUREFIT_SCALAR Held to_integer(T x) {
  if constexpr (kIsReal<T>) {
    constexpr bool kSigned = static_cast<Stored>(-1) < 1;
    constexpr auto kHighest = static_cast<Held>(~Wide{0} >> (64 - 8 * sizeof(Stored) + kSigned));
    return surefit::scalar::saturate<Held>(x, kSigned ? -kHighest - 1 : 0, kHighest);
  } else {
    return static_cast<Stored>(x);
  }
}

}  // namespace op

/// The four draws from `position` on, which is a multiple of 4.
SUREFIT_SCALAR Pack<int, 4> random_pack(int key0, int key1, op::Wide position) {
  const surefit::scalar::Words x = surefit::scalar::philox(key0, key1, position / 4);
  return {{int(x.first), int(x.second), int(x.third), int(x.fourth)}};
}

/// A divisor that is known only at the launch, in the form that makes division a multiplication.
struct Reciprocal {
  unsigned multiplier, shift;
};

/// `x` is below 2^31.
SUREFIT_SCALAR unsigned divided(unsigned x, Reciprocal by) {
  return (__umulhi(x, by.multiplier) + x) >> by.shift;
}

/// For each of a thread's rows, combines the values of the `lanes` threads that share it, which are
/// `stride` apart. Both are powers of two. Every thread of the block must call it, and those for
/// which the totals are `wanted` all get the same ones.
template <class T, int kRows, class Combine>
SUREFIT_SCALAR void combine_rows(T (&x)[kRows], int lanes, int stride, bool wanted, void* shared,
                                 Combine combine) {
  const int span = lanes * stride;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    if (distance < stride || distance >= span) continue;
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      x[row] = combine(x[row], __shfl_xor_sync(kWholeWarp, x[row], distance));
  }
  if (lanes == 1 || span <= 32) return;
  const int step = stride > 32 ? stride : 32;
  T* parts = static_cast<T*>(shared);
#pragma unroll
  for (int row = 0; row < kRows; ++row) parts[row * kBlockThreads + threadIdx.x] = x[row];
  __syncthreads();
  if (wanted) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const T* first =
          parts + row * kBlockThreads + (threadIdx.x & -span) + (threadIdx.x & (step - 1));
      x[row] = first[0];
#pragma unroll
      for (int i = 1; i < kBlockThreads / 32; ++i) {
        if (i * step < span) x[row] = combine(x[row], first[i * step]);
      }
    }
  }
  __syncthreads();  // The next reduction writes the same places.
}
