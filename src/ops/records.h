#pragma once

// The records by whose address passes, back ends and guards recognise the basic operations. One
// that has attributes or kernels of its own is declared in the header that describes them.

#include "ir/op_def.h"

namespace surefit {

extern const OpDef kAdd, kSubtract, kMultiply, kDivide, kFloorDivide, kMod, kNegate, kAbs;
extern const OpDef kEqual, kNotEqual, kLess, kLessEqual, kWhere, kCast, kStopGradient;
extern const OpDef kPow, kSqrt, kRsqrt, kExp, kLog, kLog1p;
extern const OpDef kTanh, kRelu, kSigmoid, kSoftplus, kSoftmax, kLogSoftmax;
extern const OpDef kReshape, kTranspose, kBroadcast, kSlice, kPad, kConcatenate, kIm2col, kGather;
extern const OpDef kSum, kMin, kMaxPool, kMatmul;
/// A matmul that no library is asked for. Its CastAttrs give the result's dtype, which for 16-bit
/// operands may be float32. Only the compiler makes one.
extern const OpDef kTiledMatmul;

}  // namespace surefit
