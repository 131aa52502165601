// Element-wise operations that keep their operands' dtype, comparisons and logic.

#include <limits>

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "ops/elementwise.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {

Types broadcast_rule(const Types& inputs, const Attrs& /*attrs*/) {
  Shape shape;
  for (const TensorType& input : inputs)
    shape = broadcast_shapes("element-wise operation", shape, input.shape);
  return {{shape, inputs.back().dtype}};
}

namespace {

Types comparison_rule(const Types& inputs, const Attrs& attrs) {
  return {{broadcast_rule(inputs, attrs)[0].shape, DType::Bool}};
}

Tensors zero_gradient(const GradArgs& a) {
  const auto zero = [&] { return zeros_like(a.upstream()); };
  return a.inputs.size() == 1 ? a.each(zero) : a.each(zero, zero);
}

// For maximum and minimum: an operand gets the gradient where it is the result, and half at a tie.
Tensors extremum_gradient(const GradArgs& a) {
  const Tensor share = where(equal(a.input(0), a.input(1)), a.upstream() * 0.5, a.upstream());
  return a.each([&] { return where(equal(a.input(0), a.output()), share, 0); },
                [&] { return where(equal(a.input(1), a.output()), share, 0); });
}

constexpr OpDef comparison(std::string_view name, ScalarOp scalar) {
  return {name, OpKind::Elementwise, comparison_rule, no_gradient, scalar};
}

}  // namespace

SUREFIT_OP(kAdd, elementwise("add", ScalarOp::Add, [](const GradArgs& a) {
             return Tensors{a.upstream(), a.upstream()};
           }));
SUREFIT_OP(kSubtract, elementwise("subtract", ScalarOp::Subtract, [](const GradArgs& a) {
             return a.each([&] { return a.upstream(); }, [&] { return -a.upstream(); });
           }));
SUREFIT_OP(kMultiply, elementwise("multiply", ScalarOp::Multiply, [](const GradArgs& a) {
             return a.each([&] { return a.upstream() * a.input(1); },
                           [&] { return a.upstream() * a.input(0); });
           }));
SUREFIT_OP(kDivide, elementwise("divide", ScalarOp::Divide, [](const GradArgs& a) {
             const Tensor scaled = a.upstream() / a.input(1);
             return a.each([&] { return Tensor(scaled); }, [&] { return -scaled * a.output(); });
           }));
SUREFIT_OP(kFloorDivide, elementwise("floor_divide", ScalarOp::FloorDivide, zero_gradient));
SUREFIT_OP(kMod, elementwise("mod", ScalarOp::Mod, [](const GradArgs& a) {
             return a.each([&] { return a.upstream(); },
                           [&] { return -a.upstream() * floor_divide(a.input(0), a.input(1)); });
           }));
SUREFIT_OP(kMaximum, elementwise("maximum", ScalarOp::Maximum, extremum_gradient));
SUREFIT_OP(kMinimum, elementwise("minimum", ScalarOp::Minimum, extremum_gradient));
SUREFIT_OP(kNegate, elementwise("negate", ScalarOp::Negate,
                                [](const GradArgs& a) { return Tensors{-a.upstream()}; }));
SUREFIT_OP(kAbs, elementwise("abs", ScalarOp::Abs, [](const GradArgs& a) {
             return Tensors{a.upstream() * sign(a.input())};
           }));
SUREFIT_OP(kFloor, elementwise("floor", ScalarOp::Floor, zero_gradient));
SUREFIT_OP(kCeil, elementwise("ceil", ScalarOp::Ceil, zero_gradient));
SUREFIT_OP(kRound, elementwise("round", ScalarOp::Round, zero_gradient));
SUREFIT_OP(kWhere, elementwise("where", ScalarOp::Select, [](const GradArgs& a) {
             return a.each([] { return Tensor(); },
                           [&] { return where(a.input(0), a.upstream(), 0); },
                           [&] { return where(a.input(0), 0, a.upstream()); });
           }));

SUREFIT_OP(kEqual, comparison("equal", ScalarOp::Equal));
SUREFIT_OP(kNotEqual, comparison("not_equal", ScalarOp::NotEqual));
SUREFIT_OP(kLess, comparison("less", ScalarOp::Less));
SUREFIT_OP(kLessEqual, comparison("less_equal", ScalarOp::LessEqual));
SUREFIT_OP(kAnd, comparison("logical_and", ScalarOp::And));
SUREFIT_OP(kOr, comparison("logical_or", ScalarOp::Or));

SUREFIT_OP(
    kCast, .name = "cast", .kind = OpKind::Elementwise,
    .infer =
        [](const Types& inputs, const Attrs& attrs) {
          return Types{{inputs[0].shape, attrs.as<CastAttrs>().dtype}};
        },
    .gradient = [](const GradArgs& a) { return Tensors{cast(a.upstream(), a.input().dtype())}; },
    .scalar = ScalarOp::Cast);

SUREFIT_OP(kStopGradient, .name = "stop_gradient", .kind = OpKind::Reshape, .infer = same_as_input,
           .gradient = no_gradient);

SUREFIT_OP(
    kSign, .name = "sign", .kind = OpKind::Composite, .infer = same_as_input,
    .gradient = zero_gradient, .expand = [](const Tensors& inputs, const Attrs&) {
      const Tensor& x = inputs[0];  // Zeros and NaN stay as they are.
      const Tensor rest = is_signed(x.dtype()) ? where(x < 0, -1, x) : x;
      return Tensors{where(x > 0, 1, rest)};
    });

SUREFIT_OP(
    kClip, .name = "clip", .kind = OpKind::Composite, .infer = broadcast_rule,
    .gradient =
        [](const GradArgs& a) {
          const Tensor below = a.input(0) < a.input(1);
          const Tensor above = maximum(a.input(0), a.input(1)) > a.input(2);
          return a.each(
              [&] { return where(logical_or(below, above), 0, a.upstream()); },
              [&] { return where(logical_and(below, logical_not(above)), a.upstream(), 0); },
              [&] { return where(above, a.upstream(), 0); });
        },
    .expand = [](const Tensors& in,
                 const Attrs&) { return Tensors{minimum(maximum(in[0], in[1]), in[2])}; });

namespace {

/// Calls `op` on operands of the dtype `dtype`, having checked their shapes under its name.
Tensor combine(const OpDef& op, Tensors operands, DType dtype) {
  Shape shape;
  for (Tensor& operand : operands) {
    shape = broadcast_shapes(op.name, shape, operand.shape());
    operand = cast(operand, dtype);
  }
  return invoke(op, operands);
}

Tensor promoted(const OpDef& op, const Tensors& operands) {
  return combine(op, operands, common_dtype(operands));
}

Tensor arithmetic(const OpDef& op, const Tensors& operands) {
  const DType dtype = common_dtype(operands);
  return combine(op, operands, dtype == DType::Bool ? DType::Int32 : dtype);
}

Tensor rounded(const OpDef& op, const Tensor& x) {
  return is_floating(x.dtype()) ? invoke(op, {x}) : x;
}

}  // namespace

Tensor cast(const Tensor& x, DType dtype) {
  // Converting a number here spares every `x * 2` a second operation. The result is an ordinary
  // tensor even if the dtype stays, so that it no longer gives way in promotion.
  if (const TensorImpl& impl = TensorImpl::of(x); impl.is_number) {
    if (!is_floating(x.dtype())) return scalar_of(literal_of(x), dtype);
    if (is_floating(dtype)) return scalar_of({.real = impl.number}, dtype);
  }
  return x.dtype() == dtype ? x : invoke(kCast, {x}, CastAttrs{dtype});
}

Tensor stop_gradient(const Tensor& x) { return invoke(kStopGradient, {x}); }

Tensor operator+(const Tensor& a, const Tensor& b) { return arithmetic(kAdd, {a, b}); }
Tensor operator-(const Tensor& a, const Tensor& b) { return arithmetic(kSubtract, {a, b}); }
Tensor operator*(const Tensor& a, const Tensor& b) { return arithmetic(kMultiply, {a, b}); }
Tensor operator/(const Tensor& a, const Tensor& b) {
  return combine(kDivide, {a, b}, floating_dtype({a, b}));
}
Tensor operator-(const Tensor& x) { return arithmetic(kNegate, {x}); }
Tensor floor_divide(const Tensor& a, const Tensor& b) { return arithmetic(kFloorDivide, {a, b}); }
Tensor mod(const Tensor& a, const Tensor& b) { return arithmetic(kMod, {a, b}); }
Tensor maximum(const Tensor& a, const Tensor& b) { return promoted(kMaximum, {a, b}); }
Tensor minimum(const Tensor& a, const Tensor& b) { return promoted(kMinimum, {a, b}); }
Tensor clip(const Tensor& x, const Tensor& low, const Tensor& high) {
  return promoted(kClip, {x, low, high});
}
Tensor abs(const Tensor& x) { return is_signed(x.dtype()) ? invoke(kAbs, {x}) : x; }
Tensor sign(const Tensor& x) { return x.dtype() == DType::Bool ? x : invoke(kSign, {x}); }
Tensor square(const Tensor& x) { return x * x; }
Tensor floor(const Tensor& x) { return rounded(kFloor, x); }
Tensor ceil(const Tensor& x) { return rounded(kCeil, x); }
Tensor round(const Tensor& x) { return rounded(kRound, x); }

Tensor equal(const Tensor& a, const Tensor& b) { return promoted(kEqual, {a, b}); }
Tensor not_equal(const Tensor& a, const Tensor& b) { return promoted(kNotEqual, {a, b}); }
Tensor operator<(const Tensor& a, const Tensor& b) { return promoted(kLess, {a, b}); }
Tensor operator<=(const Tensor& a, const Tensor& b) { return promoted(kLessEqual, {a, b}); }
Tensor operator>(const Tensor& a, const Tensor& b) { return b < a; }
Tensor operator>=(const Tensor& a, const Tensor& b) { return b <= a; }
Tensor logical_and(const Tensor& a, const Tensor& b) { return combine(kAnd, {a, b}, DType::Bool); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return combine(kOr, {a, b}, DType::Bool); }
Tensor logical_not(const Tensor& x) { return equal(x, false); }
Tensor is_nan(const Tensor& x) { return not_equal(x, x); }
Tensor is_finite(const Tensor& x) {
  return abs(as_floating(x)) < std::numeric_limits<double>::infinity();
}

Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  broadcast_shapes("where", condition.shape(),
                   broadcast_shapes("where", if_true.shape(), if_false.shape()));
  const DType dtype = common_dtype({if_true, if_false});
  return invoke(kWhere,
                {cast(condition, DType::Bool), cast(if_true, dtype), cast(if_false, dtype)});
}

}  // namespace surefit
