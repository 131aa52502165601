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

HWY_INLINE Floats vector_exp(Floats x) {
  return keep_nan(x, hn::Exp(Tag<float>(), clamped(x, -104, 89)));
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

/// Half the work of `vector_exp`, for x from -86 to 88. The polynomial is a minimax fit, to 1.1e-7.
HWY_INLINE Floats bounded_exp(Floats x) {
  // Adding this rounds to an integer, and leaves that in the lowest bits.
  const Floats rounder = splat(0x1.8p23F);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats twos = hn::Sub(shifted, rounder);
  const Floats rest =
      hn::MulAdd(twos, splat(2.12194440e-4F), hn::NegMulAdd(twos, splat(0.693359375F), x));
  const Floats near_one =
      polynomial(rest, 0.00831246713F, 0.0418906521F, 0.166671167F, 0.499992281F, 1.0F, 1.0F);
  const Tag<std::int32_t> d;
  return hn::BitCast(Tag<float>(),
                     hn::Add(hn::BitCast(d, near_one), hn::ShiftLeft<23>(hn::BitCast(d, shifted))));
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

HWY_INLINE Floats vector_erf(Floats x) {
  // Abramowitz and Stegun's 7.1.26 is good to 1.5e-7, which near 0 the Taylor series beats.
  const Floats size = clamped(hn::Abs(x), 0, 6);
  const Floats square = hn::Mul(size, size);
  const Floats t = hn::Div(splat(1), hn::MulAdd(size, splat(0.3275911F), splat(1)));
  const Floats tail =
      polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F);
  const Floats far = hn::NegMulAdd(hn::Mul(tail, t), bounded_exp(hn::Neg(square)), splat(1));
  const Floats series =
      polynomial(square, -1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F);
  const Floats near = hn::Mul(hn::Mul(series, size), splat(1.1283791671F));
  return keep_nan(x, hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(0.5F)), near, far), x));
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
