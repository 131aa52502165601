// What every generated kernel starts with. It follows the text of backend/scalar_math.h.

constexpr int kBlockThreads = 256;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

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
using surefit::scalar::mod;
using surefit::scalar::Wide;

template <class T>
SUREFIT_SCALAR T add(T a, T b) {
  return static_cast<T>(Wide(a) + Wide(b));
}
template <class T>
SUREFIT_SCALAR T subtract(T a, T b) {
  return static_cast<T>(Wide(a) - Wide(b));
}
template <class T>
SUREFIT_SCALAR T multiply(T a, T b) {
  return static_cast<T>(Wide(a) * Wide(b));
}
template <class T>
SUREFIT_SCALAR T negate(T x) {
  return subtract(T(0), x);
}
template <class T>
SUREFIT_SCALAR T abs(T x) {
  return x < 0 ? negate(x) : x;
}
SUREFIT_SCALAR float add(float a, float b) { return a + b; }
SUREFIT_SCALAR float subtract(float a, float b) { return a - b; }
SUREFIT_SCALAR float multiply(float a, float b) { return a * b; }
SUREFIT_SCALAR float negate(float x) { return -x; }
SUREFIT_SCALAR float abs(float x) { return fabsf(x); }

template <class T>
SUREFIT_SCALAR T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
SUREFIT_SCALAR T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}

SUREFIT_SCALAR float divide(float a, float b) { return a / b; }
SUREFIT_SCALAR float pow(float a, float b) { return powf(a, b); }
SUREFIT_SCALAR float floor(float x) { return floorf(x); }
SUREFIT_SCALAR float ceil(float x) { return ceilf(x); }
SUREFIT_SCALAR float round(float x) { return rintf(x); }
SUREFIT_SCALAR float sqrt(float x) { return sqrtf(x); }
SUREFIT_SCALAR float exp(float x) { return expf(x); }
SUREFIT_SCALAR float expm1(float x) { return expm1f(x); }
SUREFIT_SCALAR float log(float x) { return logf(x); }
SUREFIT_SCALAR float log1p(float x) { return log1pf(x); }
SUREFIT_SCALAR float sin(float x) { return sinf(x); }
SUREFIT_SCALAR float cos(float x) { return cosf(x); }
SUREFIT_SCALAR float tanh(float x) { return tanhf(x); }
SUREFIT_SCALAR float erf(float x) { return erff(x); }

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
  return a < b;
}
template <class T>
SUREFIT_SCALAR int less_equal(T a, T b) {
  return a <= b;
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

// Casts, by the dtype that they give.
template <class T>
SUREFIT_SCALAR int to_bool(T x) {
  return x != 0;
}
template <class T>
SUREFIT_SCALAR int to_uint8(T x) {
  return static_cast<unsigned char>(x);
}
template <class T>
SUREFIT_SCALAR int to_int32(T x) {
  return static_cast<int>(x);
}
template <class T>
SUREFIT_SCALAR long long to_int64(T x) {
  return x;
}
template <class T>
SUREFIT_SCALAR float to_float32(T x) {
  return static_cast<float>(x);
}
SUREFIT_SCALAR int to_uint8(float x) { return surefit::scalar::saturate(x, 0, 255); }
SUREFIT_SCALAR int to_int32(float x) {
  return surefit::scalar::saturate(x, -0x7FFFFFFF - 1, 0x7FFFFFFF);
}
SUREFIT_SCALAR long long to_int64(float x) {
  return surefit::scalar::saturate(x, -0x7FFFFFFFFFFFFFFFLL - 1, 0x7FFFFFFFFFFFFFFFLL);
}

}  // namespace op

/// The four draws from `position` on, which is a multiple of 4.
SUREFIT_SCALAR Pack<int, 4> random_pack(int key0, int key1, op::Wide position) {
  const surefit::scalar::Words x = surefit::scalar::philox(key0, key1, position / 4);
  return {{int(x.first), int(x.second), int(x.third), int(x.fourth)}};
}

/// Combines the values of the kLanes threads that share a row, which are kStride apart, and gives
/// each of them the same total. Every thread of the block must call it.
template <int kLanes, int kStride, class T, class Combine>
SUREFIT_SCALAR T combine_row(T x, void* shared, Combine combine) {
  constexpr int kSpan = kLanes * kStride;
#pragma unroll
  for (int distance = kStride; distance < kSpan && distance < 32; distance *= 2) {
    x = combine(x, __shfl_xor_sync(kWholeWarp, x, distance));
  }
  if constexpr (kLanes > 1 && kSpan > 32) {
    constexpr int kStep = kStride > 32 ? kStride : 32;
    T* parts = static_cast<T*>(shared);
    parts[threadIdx.x] = x;
    __syncthreads();
    const T* first = parts + threadIdx.x / kSpan * kSpan + threadIdx.x % kStep;
    x = first[0];
#pragma unroll
    for (int i = kStep; i < kSpan; i += kStep) x = combine(x, first[i]);
    __syncthreads();  // The next reduction writes the same places.
  }
  return x;
}
