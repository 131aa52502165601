// Rows of the table for element-wise operations and for those that create tensors.

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dtypes.h"
#include "engine/op_cases.h"
#include "surefit/random.h"

namespace surefit::testing {
namespace {

using enum DType;
using enum Derivatives;
using reference::Array;
using reference::Arrays;
using reference::Index;
using reference::Values;
using T = const Tensor&;
using Ts = const Tensors&;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr DType kDTypes[] = {Bool, UInt8, Int32, Int64, Float32};

/// What an operation returns, given its operands' promoted dtype.
enum class ResultKind { Same, Arithmetic, Float, Truth };

DType result_of(ResultKind result_kind, DType operands) {
  if (result_kind == ResultKind::Float) return Float32;
  if (result_kind == ResultKind::Truth) return Bool;
  return result_kind == ResultKind::Arithmetic && operands == Bool ? Int32 : operands;
}

double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
double smaller(double a, double b) { return std::isnan(a) || a < b ? a : b; }
double truth(bool value) { return value ? 1 : 0; }

struct Unary {
  const char* name;
  Tensor (*run)(T);
  double (*expected)(double);
  ResultKind result_kind = ResultKind::Float;
  Derivatives derivatives = Second;
  double low = -4;
};

std::vector<Unary> unary_operations() {
  using enum ResultKind;
  return {
      {"negate", [](T x) { return -x; }, [](double x) { return -x; }, Same},
      {"abs", abs, std::fabs, Same, First},
      {"sign", sign, [](double x) { return x > 0 ? 1 : (x < 0 ? -1 : x); }, Same, First},
      {"square", square, [](double x) { return x * x; }, Same},
      {"floor", floor, std::floor, Same, First},
      {"ceil", ceil, std::ceil, Same, First},
      {"round", round, std::nearbyint, Same, First},
      {"relu", relu, [](double x) { return larger(x, 0); }, Same, First},
      {"stop_gradient", stop_gradient, [](double x) { return x; }, Same, None},
      {"sqrt", sqrt, std::sqrt, Float, Second, 0.2},
      {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, Float, Second, 0.2},
      {"exp", exp, std::exp},
      {"expm1", expm1, std::expm1},
      {"log", log, std::log, Float, Second, 0.2},
      {"log1p", log1p, std::log1p, Float, Second, -0.8},
      {"sin", sin, std::sin},
      {"cos", cos, std::cos},
      {"tanh", tanh, std::tanh},
      {"erf", erf, std::erf},
      {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"softplus", softplus, [](double x) { return x > 50 ? x : std::log1p(std::exp(x)); }},
      {"logical_not", logical_not, [](double x) { return truth(x == 0); }, Truth},
      {"is_nan", is_nan, [](double x) { return truth(std::isnan(x)); }, Truth},
      {"is_finite", is_finite, [](double x) { return truth(std::isfinite(x)); }, Truth},
  };
}

Input extreme_values() {
  const Values magnitudes{0,   1e-30, 1e-8, 0.5, 1,   1.5, 2.5,     20,  87,   88.5, 89,
                          104, 200,   255,  256, 1e4, 1e6, 8388609, 3e9, 1e19, 3e38, kInf};
  Values values{kNan};
  for (const double magnitude : magnitudes) values.insert(values.end(), {magnitude, -magnitude});
  return fixed_values({std::ssize(values)}, values);
}

/// What `cast` does to a float. The checks wrap integers themselves.
double saturate(double x, DType dtype) {
  if (dtype == Bool || is_floating(dtype)) return x;
  if (std::isnan(x)) return 0;
  const double span = std::pow(256, size_of(dtype));
  const double lowest = to_string(dtype).starts_with('u') ? 0 : -span / 2;
  return std::clamp(std::trunc(x), lowest, lowest + span - 1);
}

struct Binary {
  const char* name;
  Tensor (*run)(T, T);
  double (*expected)(double, double);
  ResultKind result_kind = ResultKind::Arithmetic;
  Derivatives derivatives = Second;
};

double python_mod(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

std::vector<Binary> binary_operations() {
  using enum ResultKind;
  using D = double;
  return {
      {"add", [](T a, T b) { return a + b; }, [](D a, D b) { return a + b; }},
      {"subtract", [](T a, T b) { return a - b; }, [](D a, D b) { return a - b; }},
      {"multiply", [](T a, T b) { return a * b; }, [](D a, D b) { return a * b; }},
      {"divide", [](T a, T b) { return a / b; }, [](D a, D b) { return a / b; }, Float},
      {"floor_divide", floor_divide, [](D a, D b) { return std::floor(a / b); }, Arithmetic, First},
      {"mod", mod, python_mod, Arithmetic, First},
      {"pow", pow, std::pow, Float},
      {"maximum", maximum, larger, Same, First},
      {"minimum", minimum, smaller, Same, First},
      {"equal", equal, [](D a, D b) { return truth(a == b); }, Truth},
      {"not_equal", not_equal, [](D a, D b) { return truth(a != b); }, Truth},
      {"less", [](T a, T b) { return a < b; }, [](D a, D b) { return truth(a < b); }, Truth},
      {"at_most", [](T a, T b) { return a <= b; }, [](D a, D b) { return truth(a <= b); }, Truth},
      {"greater", [](T a, T b) { return a > b; }, [](D a, D b) { return truth(a > b); }, Truth},
      {"at_least", [](T a, T b) { return a >= b; }, [](D a, D b) { return truth(a >= b); }, Truth},
      {"logical_and", logical_and, [](D a, D b) { return truth(a != 0 && b != 0); }, Truth},
      {"logical_or", logical_or, [](D a, D b) { return truth(a != 0 || b != 0); }, Truth},
  };
}

OpCase binary_case(const Binary& op, const Input& a, const Input& b, Derivatives derivatives) {
  const DType result = result_of(op.result_kind, std::max(a.dtype, b.dtype));
  const auto expected = [=](const Arrays& x) {
    return reference::zip(x, [&](const Values& v) {
      const double value = op.expected(v[0], v[1]);
      return is_floating(result) || std::isfinite(value) ? value : 0;  // Integers divided by zero.
    });
  };
  return {op.name, {a, b}, [=](Ts x) { return op.run(x[0], x[1]); }, expected, result, derivatives};
}

void add_ternary_cases(OpCases& cases) {
  const auto choose = [](const Arrays& x) {
    return reference::zip(x, [](const Values& v) { return v[0] != 0 ? v[1] : v[2]; });
  };
  const auto run_where = [](Ts x) { return where(x[0], x[1], x[2]); };
  for (const DType dtype : kDTypes) {
    const std::vector inputs{any_values({5, 1, 7}, Bool), any_values({3, 7}, dtype),
                             any_values({}, dtype)};
    cases.push_back({"where", inputs, run_where, choose, dtype});
  }
  const Input extremes = extreme_values();
  cases.push_back({"where",
                   {any_values(extremes.shape, Int32), extremes, any_values({2, 1}, UInt8)},
                   run_where,
                   choose,
                   Float32,
                   None});

  const auto run_clip = [](Ts x) { return clip(x[0], x[1], x[2]); };
  const auto clipped = [](const Arrays& x) {
    return reference::zip(x, [](const Values& v) { return smaller(larger(v[0], v[1]), v[2]); });
  };
  const Input low{{7}, Float32, -1.5, -0.5};
  const Input high{{}, Float32, 0.5, 1.5};
  cases.push_back({"clip", {{{5, 7}}, low, high}, run_clip, clipped, Float32, First});
  cases.push_back({"clip", {extremes, {{}, Int32, -3, 0}, high}, run_clip, clipped, Float32, None});
  cases.push_back({"clip",
                   {any_values({37}, Int32), {{}, Int32, -3, 0}, {{37}, Int32, 0, 5}},
                   run_clip,
                   clipped,
                   Int32});
}

}  // namespace

OpCases unary_cases() {
  OpCases cases;
  std::size_t turn = 0;
  for (const Unary& op : unary_operations()) {
    const auto add = [&](const Input& input, Derivatives derivatives) {
      const auto expected = [=](const Arrays& x) {
        return reference::zip(x, [&](const Values& v) { return op.expected(v[0]); });
      };
      cases.push_back({op.name,
                       {input},
                       [=](Ts x) { return op.run(x[0]); },
                       expected,
                       result_of(op.result_kind, input.dtype),
                       derivatives});
    };
    const Shape rare[] = {{}, {0, 3}, {1}, {4, 16}, {3, 1500}};
    add({{5, 33}, Float32, op.low, 4}, op.derivatives);
    add({rare[turn++ % std::size(rare)], Float32, op.low, 4}, op.derivatives);
    add(extreme_values(), None);
    add(any_values({19}, Int32), None);
    if (op.result_kind != ResultKind::Float) {
      add(any_values({67}, UInt8), None);
      add(any_values({19}, Int64), None);
    }
  }
  // To every dtype from each that kernels compute in, and back from the others.
  for (const DType to : kAllDTypes) {
    for (const DType from : kAllDTypes) {
      if (held_as(from) != from && to != Float32 && to != Int32 && to != UInt8) continue;
      const auto expected = [=](const Arrays& x) {
        return reference::zip(
            x, [&](const Values& v) { return is_floating(from) ? saturate(v[0], to) : v[0]; });
      };
      Input input = is_floating(from) ? extreme_values() : any_values({67}, from);
      input.dtype = from;
      if (from == Int32) input = {{67}, from, -100'000, 100'000};
      if (from == Int64) input = fixed_values({6}, {0, -1, 256, 0x1p32, 0x1p31, -0x1p40 - 3}, from);
      cases.push_back({"cast to " + std::string(to_string(to)),
                       {input},
                       [=](Ts x) { return cast(x[0], to); },
                       expected,
                       to,
                       None,
                       is_half(to) ? 4e-3 : 1e-7});
    }
  }
  return cases;
}

OpCases binary_cases() {
  const std::vector<std::pair<Shape, Shape>> shapes{{{}, {}},
                                                    {{0, 3}, {3}},
                                                    {{7, 1}, {1, 9}},
                                                    {{16, 32}, {32}},
                                                    {{}, {3, 11}},
                                                    {{67, 129}, {67, 1}},
                                                    {{2, 1, 5, 1}, {3, 1, 4}},
                                                    {{4, 0}, {4, 1}},
                                                    {{1}, {1, 1}},
                                                    {{3, 5, 8}, {3, 1, 8}},
                                                    {{20'011}, {}}};
  const std::vector<std::pair<DType, DType>> mixed{
      {UInt8, Int32}, {Int64, Float32}, {Bool, UInt8}, {Int32, Int64}, {Float32, UInt8}};
  const Values special{kNan, kInf, -kInf, 0, 1, -1, 2, -3, 0.5, -7.5};

  OpCases cases;
  std::size_t turn = 0;
  for (const Binary& op : binary_operations()) {
    const std::string name = op.name;
    const bool rounds = name == "floor_divide" || name == "mod";
    const auto add_floats = [&](const Shape& a, const Shape& b) {
      const Input right{b, Float32, rounds || name == "divide" ? 0.5 : -2, 2};
      cases.push_back(
          binary_case(op, {a, Float32, name == "pow" ? 0.5 : -2, 2}, right, op.derivatives));
    };
    add_floats({5, 33}, {5, 33});
    for (int i = 0; i < (name == "multiply" ? std::ssize(shapes) : 1); ++i) {
      const auto& [a, b] = shapes[turn++ % shapes.size()];
      add_floats(a, b);
    }
    // The quotient of infinities is not the floor of a division, so those rows stay finite.
    const Values edge(special.begin() + (rounds ? 4 : 0), special.end());
    cases.push_back(binary_case(op, fixed_values({std::ssize(edge), 1}, edge),
                                fixed_values({std::ssize(edge)}, edge), None));

    std::vector<std::pair<DType, DType>> dtypes{{Int32, Int32}, mixed[turn % mixed.size()]};
    if (op.result_kind != ResultKind::Float)
      dtypes.insert(dtypes.end(), {{UInt8, UInt8}, {Int64, Int64}});
    if (op.result_kind != ResultKind::Float && !rounds) dtypes.emplace_back(Bool, Bool);
    for (const auto& [a, b] : dtypes) {
      if (rounds && std::max(a, b) == Float32) continue;
      cases.push_back(binary_case(op, any_values({9, 1}, a), any_values({37}, b), None));
    }
    if (op.result_kind == ResultKind::Arithmetic) {
      cases.push_back(binary_case(op, fixed_values({3, 1}, {-0x1p31, 0x1p31 - 1, 0}, Int32),
                                  fixed_values({5}, {-1, 0, 1, 7, -65'537}, Int32), None));
    }
  }
  add_ternary_cases(cases);
  return cases;
}

OpCases creation_cases() {
  const auto filled = [](const Shape& shape, double value) {
    return [=](const Arrays&) {
      return reference::generate(shape, [=](const Index&) { return value; });
    };
  };
  const auto counting = [](std::int64_t count) {
    return [=](const Arrays&) {
      return reference::generate({count}, [](const Index& i) { return static_cast<double>(i[0]); });
    };
  };
  const auto hot = [](const Arrays& x) {
    Shape shape = x[0].shape;
    shape.push_back(7);
    return reference::generate(shape, [&](const Index& i) {
      return truth(x[0].at({i.begin(), i.end() - 1}) == static_cast<double>(i.back()));
    });
  };
  OpCases cases;
  for (const DType t : kDTypes) {
    cases.push_back({"zeros", {}, [=](Ts) { return zeros({3, 5}, t); }, filled({3, 5}, 0), t});
    cases.push_back({"one_hot",
                     {any_values({5, 9}, t == UInt8 ? Int64 : Int32)},
                     [=](Ts x) { return one_hot(x[0], 7, t); },
                     hot,
                     t});
    if (t == Bool) continue;
    cases.push_back({"arange", {}, [=](Ts) { return arange(201, t); }, counting(201), t});
    cases.push_back({"full", {}, [=](Ts) { return full({67}, 7, t); }, filled({67}, 7), t});
  }
  const OpCases others{
      {"ones", {}, [](Ts) { return ones({}); }, filled({}, 1)},
      {"ones",
       {},
       [](Ts) {
         return ones({2, 0}, Bool);
       },
       filled({2, 0}, 1),
       Bool},
      {"arange", {}, [](Ts) { return arange(0); }, counting(0), Int32},
      {"arange", {}, [](Ts) { return arange(70'001); }, counting(70'001), Int32},
      {"zeros_like", {{{3, 5}}}, [](Ts x) { return zeros_like(x[0]); }, filled({3, 5}, 0)},
      {"ones_like",
       {any_values({9}, UInt8)},
       [](Ts x) { return ones_like(x[0]); },
       filled({9}, 1),
       UInt8},
      {"full",
       {{{}}},
       [](Ts x) { return full({4}, x[0]); },
       [](const Arrays& x) {
         return Array{{4}, Values(4, x[0].values[0])};
       }},
      {"one_hot", {{{}, UInt8, 0, 7}}, [](Ts x) { return one_hot(x[0], 7); }, hot},
  };
  cases.insert(cases.end(), others.begin(), others.end());

  const Input key{{2}, Int32, -0x1p31, 0x1p31};
  for (const std::int64_t count : {0, 1, 7, 1024, 10'001}) {
    const auto bits = [=](const Arrays& x) {
      const auto half = [&](int i) {
        return static_cast<std::uint32_t>(static_cast<std::int32_t>(x[0].values[i]));
      };
      return reference::generate({count}, [&](const Index& i) {
        return reference::philox({static_cast<std::uint32_t>(i[0] / 4), 0, 0, 0},
                                 {half(0), half(1)})[i[0] % 4];
      });
    };
    cases.push_back(
        {"bits", {key}, [=](Ts x) { return random::bits(x[0], {count}); }, bits, Int32});
    const auto fractions = [=](const Arrays& x) {
      return reference::zip({bits(x)}, [](const Values& v) { return v[0] * 0x1p-32; });
    };
    cases.push_back(
        {"uniform", {key}, [=](Ts x) { return random::uniform(x[0], {count}); }, fractions});
    const auto visits = [=](Ts x) {
      return scatter_add(zeros({count}, Int32), random::permutation(x[0], count), 1);
    };
    cases.push_back({"visits of a permutation", {key}, visits, filled({count}, 1), Int32});
  }
  return cases;
}

}  // namespace surefit::testing
