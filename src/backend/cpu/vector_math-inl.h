// The scalar operations on vectors, right for every input. Highway's own functions are accurate
// only inside a stated range, and leave zeros, infinities and NaN to the caller.

// Highway includes this file once for each instruction set.
#if defined(SUREFIT_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SUREFIT_VECTOR_MATH_INL_H_
#undef SUREFIT_VECTOR_MATH_INL_H_
#else
#define SUREFIT_VECTOR_MATH_INL_H_
#endif

#include <hwy/highway.h>
// Needs highway.h before it.
#include <hwy/contrib/math/math-inl.h>

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>

#include "ir/scalar_op.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// At most 16 lanes, which is what registers are padded to.
template <class T>
using Tag = hn::CappedTag<T, 16>;
using Floats = hn::Vec<Tag<float>>;
using Ints = hn::Vec<Tag<std::int32_t>>;
constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(Tag<float>()));

/// The first `count` lanes from memory that may end there, and zeros.
template <class T>
HWY_INLINE hn::Vec<Tag<T>> load_first(const T* from, std::int64_t count) {
  const Tag<T> d;
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, hn::MaxLanes(d)> padded{};
  std::copy_n(from, count, padded.begin());
  return hn::LoadU(d, padded.data());
#else
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#endif
}

template <class T>
HWY_INLINE void store_first(hn::Vec<Tag<T>> values, T* to, std::int64_t count) {
  const Tag<T> d;
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, hn::MaxLanes(d)> padded{};
  hn::StoreU(values, d, padded.data());
  std::copy_n(padded.begin(), count, to);
#else
  hn::BlendedStore(values, hn::FirstN(d, count), d, to);
#endif
}

HWY_INLINE Floats splat(float x) { return hn::Set(Tag<float>(), x); }

/// `result`, or `x` where that is NaN.
HWY_INLINE Floats keep_nan(Floats x, Floats result) {
  return hn::IfThenElse(hn::Eq(x, x), result, x);
}

HWY_INLINE Floats clamped(Floats x, float low, float high) {
  return hn::Min(hn::Max(x, splat(low)), splat(high));
}

HWY_INLINE Floats vector_maximum(Floats a, Floats b) {
  return keep_nan(a, hn::IfThenElse(hn::Gt(a, b), a, b));
}
HWY_INLINE Floats vector_minimum(Floats a, Floats b) {
  return keep_nan(a, hn::IfThenElse(hn::Lt(a, b), a, b));
}

HWY_INLINE Floats vector_expm1(Floats x) {
  return keep_nan(x, hn::Expm1(Tag<float>(), clamped(x, -20, 89)));
}

/// The coefficients start with the highest power's.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// Writes x as a multiple of ln 2, which it leaves in the lowest bits of `twos`, and a rest.
HWY_INLINE Floats rest_after_twos(Floats x, Ints& twos) {
  // Adding this rounds to an integer.
  const Floats rounder = splat(0x1.8p23F);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats whole = hn::Sub(shifted, rounder);
  twos = hn::BitCast(Tag<std::int32_t>(), shifted);
  return hn::MulAdd(whole, splat(2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
}

HWY_INLINE Floats times_two_to(Floats x, Ints twos) {
  const Ints bits = hn::BitCast(Tag<std::int32_t>(), x);
  return hn::BitCast(Tag<float>(), hn::Add(bits, hn::ShiftLeft<23>(twos)));
}

/// For x from -86 to 88. The polynomial is a minimax fit, to 1.1e-7.
HWY_INLINE Floats bounded_exp(Floats x) {
  Ints twos;
  const Floats rest = rest_after_twos(x, twos);
  return times_two_to(
      polynomial(rest, 0.00831246713F, 0.0418906521F, 0.166671167F, 0.499992281F, 1.0F, 1.0F),
      twos);
}

/// By Taylor's series. The power of two is applied in halves, so that a product overflows or
/// vanishes where the result does.
HWY_INLINE Floats vector_exp(Floats x) {
  Ints twos;
  const Floats rest = rest_after_twos(clamped(x, -104, 89), twos);
  const Floats near_one =
      polynomial(rest, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F);
  const Ints half = hn::ShiftRight<1>(twos);
  return keep_nan(
      x, hn::Mul(times_two_to(near_one, half), times_two_to(splat(1), hn::Sub(twos, half))));
}

/// A minimax fit, within 4e-7 of the truth as computed. It passes 1 where tanh rounds to 1.
HWY_INLINE Floats vector_tanh(Floats given) {
  const Floats x = clamped(given, -11, 11);
  const Floats square = hn::Mul(x, x);
  const Floats above =
      polynomial(square, 1.33842855e-8F, 2.06358188e-5F, 0.00349745747F, 0.133826871F, 1.0F);
  const Floats below =
      polynomial(square, 7.79024704e-7F, 0.0003288517F, 0.0258843602F, 0.467160083F, 1.0F);
  return keep_nan(given, clamped(hn::Div(hn::Mul(x, above), below), -1, 1));
}

HWY_INLINE Floats vector_log(Floats x) {
  const Floats infinity = splat(std::numeric_limits<float>::infinity());
  const auto ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, infinity));
  const Floats edge = hn::IfThenElse(
      hn::Eq(x, splat(0)), hn::Neg(infinity),
      hn::IfThenElse(hn::Eq(x, infinity), x, splat(std::numeric_limits<float>::quiet_NaN())));
  return hn::IfThenElse(ordinary, hn::Log(Tag<float>(), hn::IfThenElse(ordinary, x, splat(1))),
                        edge);
}

HWY_INLINE Floats vector_log1p(Floats x) {
  // Scaling by x over what 1 + x kept of it cancels the rounding of that sum.
  const Floats sum = hn::Add(x, splat(1));
  const Floats kept = hn::Sub(sum, splat(1));
  const Floats scale = hn::IfThenElse(hn::Eq(kept, x), splat(1), hn::Div(x, kept));
  return hn::IfThenElse(hn::Eq(kept, splat(0)), x, hn::Mul(vector_log(sum), scale));
}

/// A minimax fit, within 3e-7 of the truth as computed. It passes 1 where erf rounds to 1.
HWY_INLINE Floats vector_erf(Floats given) {
  const Floats x = clamped(given, -4.2F, 4.2F);
  const Floats square = hn::Mul(x, x);
  const Floats above = polynomial(square, 2.02591218e-6F, 0.000284687354F, 0.00380814238F,
                                  0.0528753884F, 0.191549867F, 1.12837911F);
  const Floats below = polynomial(square, 3.78318255e-5F, 0.00117072125F, 0.015055052F,
                                  0.114559442F, 0.503089309F, 1.0F);
  return keep_nan(given, clamped(hn::Div(hn::Mul(x, above), below), -1, 1));
}

template <class T>
constexpr bool kIsFloat = std::is_same_v<T, float>;

template <class Mask>
HWY_INLINE Ints truth(Mask mask) {
  const Tag<std::int32_t> d;
  return hn::IfThenElseZero(hn::RebindMask(d, mask), hn::Set(d, 1));
}

/// An operation of one operand ignores `b`.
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
    if constexpr (kOp == Floor) return hn::Floor(a);
    if constexpr (kOp == Ceil) return hn::Ceil(a);
    if constexpr (kOp == Round) return hn::Round(a);
    if constexpr (kOp == Cast)  // It saturates.
      return hn::ConvertTo(Tag<std::int32_t>(), hn::IfThenElseZero(hn::Eq(a, a), a));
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

}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
