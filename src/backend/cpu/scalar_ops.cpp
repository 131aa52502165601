#include "backend/cpu/scalar_ops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backend/scalar_math.h"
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
using Unsigned = std::uint64_t;
constexpr auto kAdd = []<class T>(T a, T b) { return static_cast<T>(Unsigned(a) + Unsigned(b)); };
constexpr auto kSubtract = []<class T>(T a, T b) {
  return static_cast<T>(Unsigned(a) - Unsigned(b));
};
constexpr auto kMultiply = []<class T>(T a, T b) {
  return static_cast<T>(Unsigned(a) * Unsigned(b));
};
constexpr auto kMaximum = []<class T>(T a, T b) -> T { return std::max(a, b); };
constexpr auto kMinimum = []<class T>(T a, T b) -> T { return std::min(a, b); };

template <class From>
MapFunction conversion(DType to) {
  const auto integer = []<class To>(To) {
    return loop<From>([](From x) {
      using Held = std::conditional_t<sizeof(To) == 1, int32_t, To>;
      if constexpr (std::is_floating_point_v<From>) {
        return scalar::saturate<Held>(x, std::numeric_limits<To>::min(),
                                      std::numeric_limits<To>::max());
      } else {
        return Held{static_cast<To>(x)};
      }
    });
  };
  switch (to) {
    case DType::Bool: return loop<From>([](From x) { return x != 0; });
    case DType::UInt8: return integer(std::uint8_t{});
    case DType::Int32: return integer(int32_t{});
    case DType::Int64: return integer(int64_t{});
    default: break;
  }
  return loop<From>([](From x) { return static_cast<float>(x); });
}

template <class T>
MapFunction any_dtype(ScalarOp op, DType to) {
  switch (op) {
    case ScalarOp::FloorDivide: return loop<T>([](T a, T b) { return scalar::floor_divide(a, b); });
    case ScalarOp::Mod: return loop<T>([](T a, T b) { return scalar::mod(a, b); });
    case ScalarOp::Cast: return conversion<T>(to);
    default:
      fail<Error>("internal error: the CPU has no {} giving {}", to_string(op), to_string(to));
  }
}

MapFunction of_floats(ScalarOp op, DType to) {
  switch (op) {
    case ScalarOp::Pow: return loop<float>([](float a, float b) { return std::pow(a, b); });
    case ScalarOp::Sin: return loop<float>([](float x) { return std::sin(x); });
    case ScalarOp::Cos: return loop<float>([](float x) { return std::cos(x); });
    case ScalarOp::Floor: return loop<float>([](float x) { return std::floor(x); });
    case ScalarOp::Ceil: return loop<float>([](float x) { return std::ceil(x); });
    case ScalarOp::Round: return loop<float>([](float x) { return std::nearbyint(x); });
    default: return any_dtype<float>(op, to);
  }
}

MapFunction of_int64(ScalarOp op, DType to) {
  using T = int64_t;
  switch (op) {
    case ScalarOp::Add: return loop<T>(kAdd);
    case ScalarOp::Subtract: return loop<T>(kSubtract);
    case ScalarOp::Multiply: return loop<T>(kMultiply);
    case ScalarOp::Maximum: return loop<T>(kMaximum);
    case ScalarOp::Minimum: return loop<T>(kMinimum);
    case ScalarOp::Negate: return loop<T>([](T x) { return kSubtract(T{0}, x); });
    case ScalarOp::Abs: return loop<T>([](T x) { return x < 0 ? kSubtract(T{0}, x) : x; });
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
    default: return any_dtype<T>(op, to);
  }
}

template <bool kAcross, class Function>
ReduceFunction reduction(Function /*function*/) {
  return [](void* totals, const void* tile, int64_t lines, int64_t width) {
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t i = 0; i < width; ++i) {
        int64_t& total = static_cast<int64_t*>(totals)[kAcross ? i : line];
        total = Function()(total, static_cast<const int64_t*>(tile)[line * width + i]);
      }
    }
  };
}

}  // namespace

MapFunction scalar_map_function(ScalarOp op, DType from, DType to) {
  if (from == DType::Float32) return of_floats(op, to);
  return from == DType::Int64 ? of_int64(op, to) : any_dtype<int32_t>(op, to);
}

ReduceFunction int64_reduce_function(ScalarOp op, bool across) {
  const auto choose = [&](auto function) {
    return across ? reduction<true>(function) : reduction<false>(function);
  };
  if (op == ScalarOp::Add) return choose(kAdd);
  if (op == ScalarOp::Multiply) return choose(kMultiply);
  return op == ScalarOp::Maximum ? choose(kMaximum) : choose(kMinimum);
}

}  // namespace surefit::cpu
