#include "backend/cpu/vector_ops.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include "backend/cpu/scalar_ops.h"
#include "backend/scalar_math.h"
#include "core/dtypes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/vector_ops.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int32_t;
using std::int64_t;
using Ints = hn::Vec<Tag<int32_t>>;

template <class T>
constexpr bool kIsFloat = std::is_same_v<T, float>;

template <class Mask>
HWY_INLINE Ints truth(Mask mask) {
  const Tag<int32_t> d;
  return hn::IfThenElseZero(hn::RebindMask(d, mask), hn::Set(d, 1));
}

template <ScalarOp kOp, class T, class V>
HWY_INLINE auto compute(V a, V b) {
  using enum ScalarOp;
  if constexpr (kOp == Add) return hn::Add(a, b);
  if constexpr (kOp == Subtract) return hn::Sub(a, b);
  if constexpr (kOp == Multiply) return hn::Mul(a, b);
  if constexpr (kOp == Negate) return hn::Neg(a);
  if constexpr (kOp == Equal) return truth(hn::Eq(a, b));
  if constexpr (kOp == NotEqual) return truth(hn::Not(hn::Eq(a, b)));
  if constexpr (kOp == Less) return truth(hn::Lt(a, b));
  if constexpr (kIsFloat<T>) {
    if constexpr (kOp == Abs) return hn::Abs(a);
    if constexpr (kOp == LessEqual) return truth(hn::Le(a, b));
    if constexpr (kOp == Maximum) return vector_maximum(a, b);
    if constexpr (kOp == Minimum) return vector_minimum(a, b);
    if constexpr (kOp == Divide) return hn::Div(a, b);
    if constexpr (kOp == Sqrt) return hn::Sqrt(a);
    if constexpr (kOp == Exp) return vector_exp(a);
    if constexpr (kOp == Expm1) return vector_expm1(a);
    if constexpr (kOp == Log) return vector_log(a);
    if constexpr (kOp == Log1p) return vector_log1p(a);
    if constexpr (kOp == Tanh) return vector_tanh(a);
    if constexpr (kOp == Erf) return vector_erf(a);
  } else {
    const Tag<T> d;
    const Tag<std::uint32_t> bits;
    if constexpr (kOp == Abs) return hn::Max(a, hn::Sub(hn::Zero(d), a));
    if constexpr (kOp == LessEqual) return truth(hn::Not(hn::Lt(b, a)));
    if constexpr (kOp == Maximum) return hn::Max(a, b);
    if constexpr (kOp == Minimum) return hn::Min(a, b);
    if constexpr (kOp == And) return hn::And(a, b);
    if constexpr (kOp == Or) return hn::Or(a, b);
    if constexpr (kOp == ShiftRight)
      return hn::BitCast(d, hn::Shr(hn::BitCast(bits, a), hn::BitCast(bits, b)));
    if constexpr (kOp == Cast) return hn::ConvertTo(Tag<float>(), a);
  }
}

/// The second operand of an operation that has one is the first again.
template <ScalarOp kOp, class T>
void map(const Operands& operands, int64_t count) {
  const Tag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* a = static_cast<const T*>(operands.in[0]);
  const auto* b = static_cast<const T*>(operands.in[1]);
  const int64_t a_step = lanes & operands.mask[0];
  const int64_t b_step = lanes & operands.mask[1];
  auto* out = static_cast<T*>(operands.out);
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += lanes, a += a_step, b += b_step) {
    hn::StoreU(hn::BitCast(d, compute<kOp, T>(hn::LoadU(d, a), hn::LoadU(d, b))), d, out + i);
  }
}

/// For floats and 32-bit integers alike.
void select(const Operands& given, int64_t count) {
  const Tag<int32_t> d;
  const Operands operands = given;
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::Lanes(d))) {
    const auto in = [&](int which) HWY_ATTR {
      return hn::LoadU(
          d, static_cast<const int32_t*>(operands.in[which]) + (i & operands.mask[which]));
    };
    hn::StoreU(hn::IfThenElse(hn::Eq(in(0), hn::Zero(d)), in(2), in(1)), d,
               static_cast<int32_t*>(operands.out) + i);
  }
}

template <class T, ScalarOp... kOps>
MapFunction find_map(ScalarOp op) {
  MapFunction found = nullptr;
  ((found = op == kOps ? map<kOps, T> : found), ...);
  return found;
}

/// From float32 to the nearest value of a 16-bit float, in the same kind of register.
template <class Half>
void round_to(const Operands& operands, int64_t count) {
  const auto* in = static_cast<const float*>(operands.in[0]);
  auto* out = static_cast<float*>(operands.out);
  for (int64_t i = 0; i < count; ++i) out[i] = Half(in[i]);
}

MapFunction choose_map(ScalarOp op, DType given, DType to) {
  using enum ScalarOp;
  const DType from = held_as(given);
  if (size_of(from) == 8) return nullptr;
  if (op == Cast && from == to) return map<Maximum, int32_t>;  // Of x and x: a copy.
  if (op == Cast && from == DType::Float32 && is_half(to))
    return to == DType::Float16 ? round_to<Float16> : round_to<BFloat16>;
  if (op == Cast && to != DType::Float32) return nullptr;
  if (op == Select) return select;
  if (from == DType::Float32) {
    return find_map<float, Add, Subtract, Multiply, Negate, Abs, Equal, NotEqual, Less, LessEqual,
                    Maximum, Minimum, Divide, Sqrt, Exp, Expm1, Log, Log1p, Tanh, Erf>(op);
  }
  return find_map<int32_t, Add, Subtract, Multiply, Negate, Abs, Equal, NotEqual, Less, LessEqual,
                  Maximum, Minimum, And, Or, ShiftRight, Cast>(op);
}

template <ScalarOp kOp, class T>
void reduce_across(void* totals, const void* tile, int64_t lines, int64_t width) {
  const Tag<T> d;
  for (int64_t i = 0; i < width; i += static_cast<int64_t>(hn::Lanes(d))) {
    const T* column = static_cast<const T*>(tile) + i;
    auto part = hn::LoadU(d, column);
    for (int64_t line = 1; line < lines; ++line)
      part = compute<kOp, T>(part, hn::LoadU(d, column + line * width));
    T* total = static_cast<T*>(totals) + i;
    hn::StoreU(compute<kOp, T>(hn::LoadU(d, total), part), d, total);
  }
}

template <ScalarOp kOp, class T>
void reduce_along(void* totals, const void* tile, int64_t lines, int64_t width) {
  const Tag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const Literal start = identity_of(kOp, dtype_of<T>());
  const auto identity =
      hn::Set(d, kIsFloat<T> ? static_cast<T>(start.real) : static_cast<T>(start.integer));
  HWY_ALIGN std::array<T, 2 * kPadding> halves{};
  for (int64_t line = 0; line < lines; ++line) {
    const T* values = static_cast<const T*>(tile) + line * width;
    int64_t i = width / lanes * lanes;
    auto part = i == width
                    ? identity
                    : hn::IfThenElse(hn::FirstN(d, width - i), hn::LoadU(d, values + i), identity);
    auto other = identity;
    for (; i >= 2 * lanes; i -= 2 * lanes) {
      part = compute<kOp, T>(part, hn::LoadU(d, values + i - lanes));
      other = compute<kOp, T>(other, hn::LoadU(d, values + i - 2 * lanes));
    }
    if (i > 0) other = compute<kOp, T>(other, hn::LoadU(d, values));
    part = compute<kOp, T>(part, other);
    if constexpr (kOp == ScalarOp::Add && kIsFloat<T>) {
      part = hn::SumOfLanes(d, part);
    } else {
      for (int64_t half = lanes / 2; half > 0; half /= 2) {
        hn::Store(part, d, halves.data());
        part = compute<kOp, T>(part, hn::LoadU(d, halves.data() + half));
      }
    }
    T& total = static_cast<T*>(totals)[line];
    total = hn::GetLane(compute<kOp, T>(hn::Set(d, total), part));
  }
}

template <class T, ScalarOp... kOps>
ReduceFunction find_reduce(ScalarOp op, bool across) {
  ReduceFunction found = nullptr;
  ((found = op != kOps ? found : across ? reduce_across<kOps, T> : reduce_along<kOps, T>), ...);
  return found;
}

ReduceFunction choose_reduce(ScalarOp op, DType dtype, bool across) {
  using enum ScalarOp;
  return is_floating(dtype) ? find_reduce<float, Add, Multiply, Maximum, Minimum>(op, across)
                            : find_reduce<int32_t, Add, Multiply, Maximum, Minimum>(op, across);
}

template <class To, class From>
void copy(const Lines& to_lines, const Lines& from_lines, int64_t lines, int64_t width) {
  const Lines to = to_lines;  // Copies, which the stores below cannot be taken to change.
  const Lines from = from_lines;
  if (to.stride == width && from.stride == width) width *= std::exchange(lines, 1);

  for (int64_t line = 0; line < lines; ++line) {
    To* out = static_cast<To*>(const_cast<void*>(to.first)) +
              (to.starts != nullptr ? to.starts[line] : line * to.stride);
    const From* in = static_cast<const From*>(from.first) +
                     (from.starts != nullptr ? from.starts[line] : line * from.stride);
    int64_t i = 0;
    if constexpr (std::is_same_v<To, From>) {
      const Tag<To> d;
      for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); i + lanes <= width; i += lanes)
        hn::StoreU(hn::LoadU(d, in + i), d, out + i);
    } else if constexpr (std::is_same_v<From, std::uint8_t>) {
      const Tag<To> d;
      const hn::Rebind<From, decltype(d)> bytes;
      for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); i + lanes <= width; i += lanes)
        hn::StoreU(hn::PromoteTo(d, hn::LoadU(bytes, in + i)), d, out + i);
    } else if constexpr (std::is_same_v<To, std::uint8_t>) {
      const Tag<From> d;
      const hn::Rebind<To, decltype(d)> bytes;
      for (const auto lanes = static_cast<int64_t>(hn::Lanes(d)); i + lanes <= width; i += lanes)
        hn::StoreU(hn::DemoteTo(bytes, hn::LoadU(d, in + i)), bytes, out + i);
    }
    // The compiler vectorises the rarer conversions.
    for (; i < width; ++i) out[i] = static_cast<To>(in[i]);  // NOLINT(*-signed-char-misuse)
  }
}

CopyFunction choose_copy(DType dtype, bool storing) {
  return visit_element(dtype, [&]<class T>(T) -> CopyFunction {
    if constexpr (std::is_same_v<T, Held<T>>) {
      return sizeof(T) == 4 ? copy<int32_t, int32_t> : copy<int64_t, int64_t>;
    } else {
      return storing ? copy<T, Held<T>> : copy<Held<T>, T>;
    }
  });
}

/// A line may run on into the next, which is written after it.
template <class T>
void repeat(void* tile, const void* from, int64_t lines, int64_t width) {
  const Tag<T> d;
  for (int64_t line = 0; line < lines; ++line) {
    const auto value = hn::Set(d, static_cast<const T*>(from)[line]);
    for (int64_t i = 0; i < width; i += static_cast<int64_t>(hn::Lanes(d)))
      hn::StoreU(value, d, static_cast<T*>(tile) + line * width + i);
  }
}

RepeatFunction choose_repeat(DType dtype) {
  return size_of(held_as(dtype)) == 8 ? repeat<int64_t> : repeat<int32_t>;
}

void draw(int32_t* out, int32_t key0, int32_t key1, int64_t first, int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  // Each 64-bit lane runs one counter. Its words are the lanes' low halves; the high halves hold
  // leftovers that the multiplication ignores.
  using std::uint64_t;
  const hn::CappedTag<uint64_t, 8> d;
  const hn::Repartition<std::uint32_t, decltype(d)> halves;
  for (const auto step = static_cast<int64_t>(4 * hn::Lanes(d)); i + step <= count; i += step) {
    auto x0 = hn::Iota(d, static_cast<uint64_t>(first + i) / 4);
    auto x1 = hn::ShiftRight<32>(x0);
    auto x2 = hn::Zero(d);
    auto x3 = hn::Zero(d);
    for (unsigned round = 0; round < scalar::kPhiloxRounds; ++round) {
      const auto left =
          hn::MulEven(hn::BitCast(halves, x0), hn::Set(halves, scalar::kPhiloxFactor0));
      const auto right =
          hn::MulEven(hn::BitCast(halves, x2), hn::Set(halves, scalar::kPhiloxFactor1));
      x0 = hn::Xor(hn::ShiftRight<32>(right),
                   hn::Xor(x1, hn::Set(d, key0 + round * scalar::kPhiloxKeyStep0)));
      x2 = hn::Xor(hn::ShiftRight<32>(left),
                   hn::Xor(x3, hn::Set(d, key1 + round * scalar::kPhiloxKeyStep1)));
      x1 = right;
      x3 = left;
    }
    const auto low = hn::Set(d, 0xFFFFFFFFU);
    hn::StoreInterleaved2(hn::OrAnd(hn::ShiftLeft<32>(x1), x0, low),
                          hn::OrAnd(hn::ShiftLeft<32>(x3), x2, low), d,
                          reinterpret_cast<uint64_t*>(out + i));
  }
#endif
  for (; i < count; i += 4) {
    const scalar::Words words = scalar::philox(key0, key1, (first + i) / 4);
    std::memcpy(out + i, &words, sizeof words);
  }
}

RandomFunction choose_random() { return draw; }

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_map);
HWY_EXPORT(choose_reduce);
HWY_EXPORT(choose_copy);
HWY_EXPORT(choose_repeat);
HWY_EXPORT(choose_random);
HWY_EXPORT(target_name);

MapFunction map_function(ScalarOp op, DType from, DType to) {
  const MapFunction function = HWY_DYNAMIC_DISPATCH(choose_map)(op, from, to);
  return function != nullptr ? function : scalar_map_function(op, from, to);
}

ReduceFunction reduce_function(ScalarOp op, DType dtype, bool across) {
  return size_of(dtype) == 8 ? scalar_reduce_function(op, dtype, across)
                             : HWY_DYNAMIC_DISPATCH(choose_reduce)(op, dtype, across);
}

CopyFunction copy_function(DType dtype, bool storing) {
  return HWY_DYNAMIC_DISPATCH(choose_copy)(dtype, storing);
}
RepeatFunction repeat_function(DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_repeat)(dtype); }
RandomFunction random_function() { return HWY_DYNAMIC_DISPATCH(choose_random)(); }

std::string_view instruction_set() {
  const std::string_view name = HWY_DYNAMIC_DISPATCH(target_name)();
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

}  // namespace surefit::cpu
#endif
