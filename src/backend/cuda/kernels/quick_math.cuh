// A square root and a quotient with the bits of IEEE's, and with no branch.
//
// NVIDIA's code for each is the same few steps of Newton's method as here, but it leaves zeros and
// tiny operands to a subroutine that takes five times as long. An optimizer's idle moments decay to
// just those. Here the operand is scaled by 2^64 instead, which is exact. Whatever that cannot
// serve, such as a huge operand or a NaN, sets `doubt`, and the result must then not be used.

#if __CUDA_ARCH__ >= 750
SUREFIT_SCALAR float rough_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
#endif

SUREFIT_SCALAR float quick_sqrt(float x, bool& doubt) {
#if __CUDA_ARCH__ >= 750
  const float scaled = x * 0x1p64F;
  const float inverse = rsqrtf(fmaf(x, 0x1p64F, 0x1p-126F));  // The addend changes only a zero.
  const float rough = scaled * inverse;
  const float root = fmaf(-fmaf(rough, rough, -scaled), inverse * 0.5F, rough) * 0x1p-32F;
#else
  const float root = op::sqrt(x);
#endif
  doubt |= root != root;
  return root;
}

SUREFIT_SCALAR float quick_divide(float a, float b, bool& doubt) {
#if __CUDA_ARCH__ >= 750
  const float scaled = a * 0x1p64F;
  const float first = rough_reciprocal(b);
  const float inverse = fmaf(first, fmaf(-b, first, 1), first);
  const float rough = scaled * inverse;
  const float quotient = fmaf(-fmaf(b, rough, -scaled), inverse, rough) * 0x1p-64F;
#else
  const float quotient = a / b;
#endif
  // A negative divisor would lose the sign of a zero.
  doubt |= __float_as_uint(b) >= __float_as_uint(0x1p100F);
  doubt |= !(fabsf(quotient) < 0x1p127F);
  return quotient;
}
