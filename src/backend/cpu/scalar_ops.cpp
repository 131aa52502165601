#include "backend/cpu/scalar_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backend/scalar_math.h"
#include "core/dtypes.h"
#include "core/errors.h"

namespace surefit::cpu {
namespace {

using std::int32_t;
using std::int64_t;

template <class T>
T operand(const Operands& operands, int which, int64_t i) {
  return static_cast<const T*>(operands.in[which])[i & operands.mask[which]];
}

/// The loop for a function of one or two `In`. A bool result is stored as int32.
template <class In, class Function>
MapFunction loop(Function /*function*/) {
  return [](const Operands& operands, int64_t count) {
    const auto at = [&](int64_t i) {
      if constexpr (std::is_invocable_v<Function, In>) {
        return +Function()(operand<In>(operands, 0, i));
      } else {
        return +Function()(operand<In>(operands, 0, i), operand<In>(operands, 1, i));
      }
    };
    for (int64_t i = 0; i < count; ++i) static_cast<decltype(at(i))*>(operands.out)[i] = at(i);
  };
}

// Signed overflow is undefined, so integers that may wrap are computed as unsigned.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

constexpr auto kAdd = []<class T>(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); };
constexpr auto kSubtract = []<class T>(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); };
constexpr auto kMultiply = []<class T>(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); };
constexpr auto kMaximum = []<class T>(T a, T b) { return a > b || std::isnan(a) ? a : b; };
constexpr auto kMinimum = []<class T>(T a, T b) { return a < b || std::isnan(a) ? a : b; };

[[noreturn]] void fail_missing(ScalarOp op) {
  fail<Error>("internal error: the CPU has no {} for this dtype", to_string(op));
}

template <class From>
MapFunction conversion(DType to) {
  if (to == DType::Bool) return loop<From>([](From x) { return x != 0; });
  return visit_element(to, []<class To>(To) {
    return loop<From>([](From x) -> Held<To> {
      if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        return scalar::saturate<Held<To>>(x, std::numeric_limits<To>::min(),
                                          std::numeric_limits<To>::max());
      } else if constexpr (std::is_class_v<To>) {
        return To(static_cast<float>(x));
      } else {
        return static_cast<To>(x);  // NOLINT(*-signed-char-misuse)
      }
    });
  });
}

MapFunction of_float64(ScalarOp op) {
  using T = double;
  switch (op) {
    case ScalarOp::Negate: return loop<T>([](T x) { return -x; });
    case ScalarOp::Abs: return loop<T>([](T x) { return std::abs(x); });
    case ScalarOp::Divide: return loop<T>([](T a, T b) { return a / b; });
    case ScalarOp::Sqrt: return loop<T>([](T x) { return std::sqrt(x); });
    case ScalarOp::Exp: return loop<T>([](T x) { return std::exp(x); });
    case ScalarOp::Expm1: return loop<T>([](T x) { return std::expm1(x); });
    case ScalarOp::Log: return loop<T>([](T x) { return std::log(x); });
    case ScalarOp::Log1p: return loop<T>([](T x) { return std::log1p(x); });
    case ScalarOp::Tanh: return loop<T>([](T x) { return std::tanh(x); });
    case ScalarOp::Erf: return loop<T>([](T x) { return std::erf(x); });
    case ScalarOp::Floor: return loop<T>([](T x) { return std::floor(x); });
    case ScalarOp::Ceil: return loop<T>([](T x) { return std::ceil(x); });
    case ScalarOp::Round: return loop<T>([](T x) { return std::nearbyint(x); });
    case ScalarOp::Sin: return loop<T>([](T x) { return std::sin(x); });
    case ScalarOp::Cos: return loop<T>([](T x) { return std::cos(x); });
    default: fail_missing(op);
  }
}

MapFunction of_int64(ScalarOp op) {
  using T = int64_t;
  switch (op) {
    case ScalarOp::Negate: return loop<T>([](T x) { return kSubtract(T{0}, x); });
    case ScalarOp::Abs: return loop<T>([](T x) { return x < 0 ? kSubtract(T{0}, x) : x; });
    default: fail_missing(op);
  }
}

template <class T>
MapFunction of_64_bits(ScalarOp op) {
  switch (op) {
    case ScalarOp::Add: return loop<T>(kAdd);
    case ScalarOp::Subtract: return loop<T>(kSubtract);
    case ScalarOp::Multiply: return loop<T>(kMultiply);
    case ScalarOp::Maximum: return loop<T>(kMaximum);
    case ScalarOp::Minimum: return loop<T>(kMinimum);
    case ScalarOp::Equal: return loop<T>([](T a, T b) { return a == b; });
    case ScalarOp::NotEqual: return loop<T>([](T a, T b) { return a != b; });
    case ScalarOp::Less: return loop<T>([](T a, T b) { return a < b; });
    case ScalarOp::LessEqual: return loop<T>([](T a, T b) { return a <= b; });
    case ScalarOp::Select:
      return [](const Operands& operands, int64_t count) {
        for (int64_t i = 0; i < count; ++i) {
          static_cast<T*>(operands.out)[i] =
              operand<T>(operands, operand<int32_t>(operands, 0, i) != 0 ? 1 : 2, i);
        }
      };
    default: return std::is_integral_v<T> ? of_int64(op) : of_float64(op);
  }
}

template <class T, bool kAcross, class Function>
ReduceFunction reduction(Function /*function*/) {
  return [](void* totals, const void* tile, int64_t lines, int64_t width) {
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t i = 0; i < width; ++i) {
        T& total = static_cast<T*>(totals)[kAcross ? i : line];
        total = Function()(total, static_cast<const T*>(tile)[line * width + i]);
      }
    }
  };
}

template <class T>
ReduceFunction reduction_by(ScalarOp op, bool across) {
  const auto choose = [&](auto function) {
    return across ? reduction<T, true>(function) : reduction<T, false>(function);
  };
  if (op == ScalarOp::Add) return choose(kAdd);
  if (op == ScalarOp::Multiply) return choose(kMultiply);
  return op == ScalarOp::Maximum ? choose(kMaximum) : choose(kMinimum);
}

}  // namespace

MapFunction scalar_map_function(ScalarOp op, DType from, DType to) {
  return visit_held(from, [&]<class T>(T) -> MapFunction {
    if (op == ScalarOp::Cast) return conversion<T>(to);
    if (op == ScalarOp::Mod) return loop<T>([](T a, T b) { return scalar::mod(a, b); });
    if (op == ScalarOp::FloorDivide)
      return loop<T>([](T a, T b) { return scalar::floor_divide(a, b); });
    if constexpr (std::is_floating_point_v<T>) {
      if (op == ScalarOp::Pow) return loop<T>([](T a, T b) { return std::pow(a, b); });
    }
    if constexpr (sizeof(T) == 8) return of_64_bits<T>(op);
    fail_missing(op);
  });
}

ReduceFunction scalar_reduce_function(ScalarOp op, DType dtype, bool across) {
  return is_floating(dtype) ? reduction_by<double>(op, across) : reduction_by<int64_t>(op, across);
}

}  // namespace surefit::cpu
