// Floating-point functions and activations.

#include <numbers>

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "ops/elementwise.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// A root is least at 0, so 0 is a subgradient there. Its one-sided slope, which is infinite, would
// turn the gradient of every norm and distance into NaN. `slope` is kept away from 0 altogether, so
// that second derivatives stay finite too.
template <class Slope>
Tensor flat_where(const Tensor& flat, const Tensor& x, const Slope& slope) {
  return where(flat, 0, slope(where(flat, 1, x)));
}

bool may_be_root(const Tensor& exponent) {
  if (is_traced(exponent) || exponent.size() != 1 || exponent.device().is_gpu()) return true;
  const double value = literal_of(exponent).real;
  return value > 0 && value < 1;
}

Tensors power_gradient(const GradArgs& a) {
  const Tensor& base = a.input(0);
  const Tensor& exponent = a.input(1);
  // Both formulas are 0 * infinity where the true derivative is 0.
  const auto slope = [&](const Tensor& x) {
    return a.upstream() * exponent * pow(x, where(equal(exponent, 0), 1, exponent - 1));
  };
  return a.each(
      [&] {
        if (!may_be_root(exponent)) return slope(base);
        const Tensor is_root = logical_and(exponent > 0, exponent < 1);
        return flat_where(logical_and(is_root, equal(base, 0)), base, slope);
      },
      [&] { return a.upstream() * a.output() * log(where(equal(base, 0), 1, base)); });
}

Tensors root_gradient(const GradArgs& a) {
  return {flat_where(equal(a.output(), 0), a.output(),
                     [&](const Tensor& root) { return a.upstream() * 0.5 / root; })};
}

}  // namespace

SUREFIT_OP(kPow, elementwise("pow", ScalarOp::Pow, power_gradient));
SUREFIT_OP(kSqrt, elementwise("sqrt", ScalarOp::Sqrt, root_gradient));
SUREFIT_OP(kExp, elementwise("exp", ScalarOp::Exp,
                             [](const GradArgs& a) { return Tensors{a.upstream() * a.output()}; }));
SUREFIT_OP(kExpm1, elementwise("expm1", ScalarOp::Expm1, [](const GradArgs& a) {
             return Tensors{a.upstream() * exp(a.input())};
           }));
SUREFIT_OP(kLog, elementwise("log", ScalarOp::Log,
                             [](const GradArgs& a) { return Tensors{a.upstream() / a.input()}; }));
SUREFIT_OP(kLog1p, elementwise("log1p", ScalarOp::Log1p, [](const GradArgs& a) {
             return Tensors{a.upstream() / (a.input() + 1)};
           }));
SUREFIT_OP(kSin, elementwise("sin", ScalarOp::Sin, [](const GradArgs& a) {
             return Tensors{a.upstream() * cos(a.input())};
           }));
SUREFIT_OP(kCos, elementwise("cos", ScalarOp::Cos, [](const GradArgs& a) {
             return Tensors{-a.upstream() * sin(a.input())};
           }));
SUREFIT_OP(kTanh, elementwise("tanh", ScalarOp::Tanh, [](const GradArgs& a) {
             return Tensors{a.upstream() * (1 - square(a.output()))};
           }));
SUREFIT_OP(kErf, elementwise("erf", ScalarOp::Erf, [](const GradArgs& a) {
             return Tensors{a.upstream() * (2 * std::numbers::inv_sqrtpi) *
                            exp(-square(a.input()))};
           }));

namespace {

// The composites below have gradients of their own, which are cheaper or more stable than the
// derivative of their expansion.

}  // namespace

SUREFIT_OP(
    kRsqrt, .name = "rsqrt", .kind = OpKind::Composite, .infer = same_as_input,
    .gradient =
        [](const GradArgs& a) {
          return Tensors{a.upstream() * -0.5 * a.output() * square(a.output())};
        },
    .expand = [](const Tensors& in, const Attrs&) { return Tensors{1 / sqrt(in[0])}; });

SUREFIT_OP(
    kRelu, .name = "relu", .kind = OpKind::Composite, .infer = same_as_input,
    .gradient = [](const GradArgs& a) { return Tensors{where(a.output() > 0, a.upstream(), 0)}; },
    .expand = [](const Tensors& in, const Attrs&) { return Tensors{maximum(in[0], 0)}; });

SUREFIT_OP(
    kSigmoid, .name = "sigmoid", .kind = OpKind::Composite, .infer = same_as_input,
    .gradient =
        [](const GradArgs& a) { return Tensors{a.upstream() * a.output() * (1 - a.output())}; },
    .expand = [](const Tensors& in, const Attrs&) { return Tensors{1 / (1 + exp(-in[0]))}; });

SUREFIT_OP(
    kSoftplus, .name = "softplus", .kind = OpKind::Composite, .infer = same_as_input,
    .gradient = [](const GradArgs& a) { return Tensors{a.upstream() * sigmoid(a.input())}; },
    .expand = [](const Tensors& in,
                 const Attrs&) { return Tensors{maximum(in[0], 0) + log1p(exp(-abs(in[0])))}; });

namespace {

int axis_of(const Attrs& attrs) { return attrs.as<AxisAttrs>().axis; }

// Both softmaxes start from these, so a graph that has both computes them once.
struct Shifted {
  Tensor logits, powers, total;
};

Shifted shifted(const Tensor& x, const Attrs& attrs) {
  const Tensor logits = x - max(x, axis_of(attrs), true);
  const Tensor powers = exp(logits);
  return {logits, powers, sum(powers, axis_of(attrs), true)};
}

}  // namespace

SUREFIT_OP(
    kSoftmax, .name = "softmax", .kind = OpKind::Composite, .infer = same_as_input,
    .gradient =
        [](const GradArgs& a) {
          const Tensor along = sum(a.upstream() * a.output(), axis_of(a.attrs), true);
          return Tensors{a.output() * (a.upstream() - along)};
        },
    .expand =
        [](const Tensors& in, const Attrs& attrs) {
          const Shifted parts = shifted(in[0], attrs);
          return Tensors{parts.powers * (1 / parts.total)};
        });

SUREFIT_OP(
    kLogSoftmax, .name = "log_softmax", .kind = OpKind::Composite, .infer = same_as_input,
    .gradient =
        [](const GradArgs& a) {
          const int axis = axis_of(a.attrs);
          return Tensors{a.upstream() - softmax(a.input(), axis) * sum(a.upstream(), axis, true)};
        },
    .expand =
        [](const Tensors& in, const Attrs& attrs) {
          const Shifted parts = shifted(in[0], attrs);
          return Tensors{parts.logits - log(parts.total)};
        });

namespace {

Tensor of_floats(const OpDef& op, const Tensor& x) { return invoke(op, {as_floating(x)}); }

Tensor along_axis(const OpDef& op, const Tensor& x, int axis) {
  return invoke(op, {x}, AxisAttrs{normalize_axis(op.name, axis, x.shape().size())});
}

}  // namespace

Tensor pow(const Tensor& base, const Tensor& exponent) {
  broadcast_shapes("pow", base.shape(), exponent.shape());
  const DType dtype = floating_dtype({base, exponent});
  return invoke(kPow, {cast(base, dtype), cast(exponent, dtype)});
}

Tensor sqrt(const Tensor& x) { return of_floats(kSqrt, x); }
Tensor rsqrt(const Tensor& x) { return of_floats(kRsqrt, x); }
Tensor exp(const Tensor& x) { return of_floats(kExp, x); }
Tensor expm1(const Tensor& x) { return of_floats(kExpm1, x); }
Tensor log(const Tensor& x) { return of_floats(kLog, x); }
Tensor log1p(const Tensor& x) { return of_floats(kLog1p, x); }
Tensor sin(const Tensor& x) { return of_floats(kSin, x); }
Tensor cos(const Tensor& x) { return of_floats(kCos, x); }
Tensor tanh(const Tensor& x) { return of_floats(kTanh, x); }
Tensor erf(const Tensor& x) { return of_floats(kErf, x); }
Tensor softplus(const Tensor& x) { return of_floats(kSoftplus, x); }
Tensor relu(const Tensor& x) { return is_signed(x.dtype()) ? invoke(kRelu, {x}) : x; }
Tensor log_softmax(const Tensor& x, int axis) {
  return along_axis(kLogSoftmax, as_floating(x), axis);
}

Tensor sigmoid(const Tensor& x) {
  const Tensor logits = as_floating(x);
  Tensor result = invoke(kSigmoid, {logits});
  TensorImpl::of(result).logits = Logits{Logits::Kind::Sigmoid, logits};
  return result;
}

Tensor softmax(const Tensor& x, int axis) {
  const Tensor logits = as_floating(x);
  Tensor result = along_axis(kSoftmax, logits, axis);
  if (axis == -1 || axis == x.rank() - 1) {
    TensorImpl::of(result).logits = Logits{Logits::Kind::Softmax, logits};
  }
  return result;
}

}  // namespace surefit
