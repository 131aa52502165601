// Floating-point functions on vectors, right for every input. Highway's own are accurate only
// inside a stated range, and leave zeros, infinities and NaN to the caller.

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

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// At most 16 lanes, which is what registers are padded to.
template <class T>
using Tag = hn::CappedTag<T, 16>;
using Floats = hn::Vec<Tag<float>>;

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
HWY_INLINE Floats vector_tanh(Floats x) {
  return keep_nan(x, hn::Tanh(Tag<float>(), clamped(x, -10, 10)));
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
  Floats tail = splat(1.061405429F);
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    tail = hn::MulAdd(tail, t, splat(term));
  const Floats far =
      hn::NegMulAdd(hn::Mul(tail, t), hn::Exp(Tag<float>(), hn::Neg(square)), splat(1));
  Floats series = splat(-1.0F / 1320);
  for (const float term : {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F})
    series = hn::MulAdd(series, square, splat(term));
  const Floats near = hn::Mul(hn::Mul(series, size), splat(1.1283791671F));
  return keep_nan(x, hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(0.5F)), near, far), x));
}

}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
