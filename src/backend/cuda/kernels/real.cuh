// What backend/cell_math.h is written in, for one float.

#define SUREFIT_CELL SUREFIT_SCALAR
using Real = float;

SUREFIT_CELL Real splat(float x) { return x; }
/// Within 3e-7. An exact division would branch, and so keep a thread's cells from overlapping.
SUREFIT_CELL Real real_sigmoid(Real x) { return __fdividef(1, 1 + __expf(-x)); }
SUREFIT_CELL Real real_expm1(Real x) { return expm1f(x); }
SUREFIT_CELL Real real_tanh(Real x) { return tanhf(x); }
SUREFIT_CELL Real if_positive(Real x, Real then, Real otherwise) {
  return x > 0 ? then : otherwise;
}
