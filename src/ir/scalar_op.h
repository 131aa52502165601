#pragma once

#include <cstdint>
#include <string_view>

#include "surefit/dtype.h"

namespace surefit {

/// The arithmetic that every back end provides. Operands share one dtype, except the condition of
/// Select and the operand of Cast.
enum class ScalarOp : std::uint8_t {
  // Floats and integers.
  Add,
  Subtract,
  Multiply,
  FloorDivide,
  Mod,
  Maximum,
  Minimum,
  Negate,
  Abs,
  // Floats.
  Divide,
  Pow,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tanh,
  Erf,
  // Any dtype, giving bool.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  // Bools.
  And,
  Or,
  Select,
  Cast,
  /// int32, filling with zeros.
  ShiftRight,
  /// (index, limit): the index if it is in [0, limit). Otherwise 0, and the run fails.
  CheckIndex,
};

/// Also the name of the operation's function in the CUDA prelude.
std::string_view to_string(ScalarOp op);

/// A number of any dtype. Floating-point dtypes use `real`, the others `integer`.
struct Literal {
  double real = 0;
  std::int64_t integer = 0;
};

/// What a reduction by Add, Multiply, Maximum or Minimum starts from.
Literal identity_of(ScalarOp op, DType dtype);

}  // namespace surefit
