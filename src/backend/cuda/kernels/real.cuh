// What backend/cell_math.h is written in, for one float.

#define SUREFIT_CELL SUREFIT_SCALAR
using Real = float;

SUREFIT_CELL Real splat(float x) { return x; }
SUREFIT_CELL Real real_exp(Real x) { return expf(x); }
SUREFIT_CELL Real real_expm1(Real x) { return expm1f(x); }
SUREFIT_CELL Real real_tanh(Real x) { return tanhf(x); }
SUREFIT_CELL Real if_positive(Real x, Real then, Real otherwise) {
  return x > 0 ? then : otherwise;
}
