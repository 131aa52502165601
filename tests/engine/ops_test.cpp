// The checks that the table of operation cases drives. SUREFIT_TEST_CASE=text runs only the rows
// whose label holds that text.

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "core/shape.h"
#include "engine/op_cases.h"
#include "ir/op_def.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/compile.h"
#include "surefit/tape.h"

namespace surefit::testing {
namespace {

using reference::Array;
using reference::Arrays;
using reference::Values;

class Table : public ::testing::TestWithParam<int> {
 protected:
  static void for_each_case(const std::function<void(const OpCase&)>& check) {
    const char* only = std::getenv("SUREFIT_TEST_CASE");
    for (const OpCase& row : op_families()[GetParam()].cases()) {
      if (only != nullptr && row.label().find(only) == std::string::npos) continue;
      SCOPED_TRACE(row.label());
      EXPECT_NO_THROW(check(row));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Ops, Table, ::testing::Range(0, static_cast<int>(op_families().size())),
                         [](const auto& row) { return op_families()[row.param].name; });

Arrays to_arrays(const Tensors& tensors) {
  Arrays arrays;
  for (const Tensor& tensor : tensors) arrays.push_back({tensor.shape(), to_doubles(tensor)});
  return arrays;
}

double stored(double value, DType dtype) {
  const auto whole = [&] { return static_cast<std::int64_t>(value); };
  switch (dtype) {
    case DType::Bool: return value != 0 ? 1 : 0;
    case DType::UInt8: return static_cast<std::uint8_t>(whole());
    case DType::UInt16: return static_cast<std::uint16_t>(whole());
    case DType::UInt32: return static_cast<std::uint32_t>(whole());
    case DType::Int8: return static_cast<std::int8_t>(whole());
    case DType::Int16: return static_cast<std::int16_t>(whole());
    case DType::Int32: return static_cast<std::int32_t>(whole());
    case DType::Int64:
    case DType::Float64: return value;
    case DType::Float16: return std::abs(value) >= 65'520 ? value * HUGE_VAL : value;
    default: return std::abs(value) > std::numeric_limits<float>::max() ? value * HUGE_VAL : value;
  }
}

void expect_reference_value(const OpCase& row, const Tensors& arguments, const Tensor& actual) {
  Array expected = row.expected(to_arrays(arguments));
  for (double& value : expected.values) value = stored(value, row.result);
  EXPECT_EQ(to_string(actual.dtype()), to_string(row.result));
  EXPECT_EQ(actual.shape(), expected.shape);
  EXPECT_TRUE(close(actual, expected.values, is_floating(row.result) ? row.tolerance : 0));
}

void expect_same(const OpCase& row, const Tensors& actual, const Tensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    // A broadcast operand's gradient is a sum over the result.
    const double terms = i == 0 ? 0 : static_cast<double>(expected[0].size());
    EXPECT_TRUE(same(actual[i], expected[i], 2 * row.tolerance + 2e-6 * std::sqrt(terms)))
        << (i == 0 ? "the value" : "gradient " + std::to_string(i));
  }
}

/// Each element alone of a small operand. For a large one, two mixtures of all its elements.
std::vector<Values> directions(const Shape& shape) {
  const std::int64_t size = element_count(shape);
  if (size > 12) return {to_doubles(random_floats(shape, 1)), to_doubles(random_floats(shape, 2))};
  std::vector<Values> units(size, Values(size));
  for (std::int64_t i = 0; i < size; ++i) units[i][i] = 1;
  return units;
}

Arrays moved(Arrays point, std::size_t operand, const Values& direction, double distance) {
  for (std::size_t i = 0; i < direction.size(); ++i) {
    point[operand].values[i] += distance * direction[i];
  }
  return point;
}

/// The central difference of sum(weights * f), along `direction` in one operand.
double slope(const std::function<Values(const Arrays&)>& f, const Values& weights,
             const Arrays& point, std::size_t operand, const Values& direction, double step) {
  const Values after = f(moved(point, operand, direction, step));
  const Values before = f(moved(point, operand, direction, -step));
  double total = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) total += weights[i] * (after[i] - before[i]);
  return total / (2 * step);
}

/// Scaled by the terms' root sum of squares, so that one wrong element among many still shows.
void expect_slope(const Tensor& gradient, const Values& direction, double expected) {
  const Values values = to_doubles(gradient);
  double total = 0;
  double squares = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    total += values[i] * direction[i];
    squares += std::pow(values[i] * direction[i], 2);
  }
  ASSERT_TRUE(std::isfinite(total));
  EXPECT_NEAR(total, expected, 2e-4 * (1 + std::sqrt(squares)));
}

TEST_P(Table, ValuesMatchFloat64) {
  for_each_case([](const OpCase& row) {
    const Tensors arguments = row.arguments(0);
    expect_reference_value(row, arguments, row.run(arguments));
  });
}

TEST_P(Table, GradientsMatchFiniteDifferences) {
  for_each_case([](const OpCase& row) {
    if (row.sources().empty()) return;
    const Tensors arguments = row.arguments(0);
    const Tensors results = row.value_and_gradients(arguments);
    const Values weights = to_doubles(OpCase::upstream(results[0].shape()));
    const Arrays point = to_arrays(arguments);
    const auto f = [&](const Arrays& x) { return row.expected(x).values; };
    auto gradient = results.begin();
    for (const std::size_t source : row.sources()) {
      SCOPED_TRACE("operand " + std::to_string(source));
      ASSERT_EQ((++gradient)->shape(), arguments[source].shape());
      for (const Values& direction : directions(gradient->shape())) {
        expect_slope(*gradient, direction, slope(f, weights, point, source, direction, 1e-7));
      }
    }
  });
}

// The target is the square of the result, so that linear operations have a second derivative too.
TEST_P(Table, SecondGradientsMatchFiniteDifferences) {
  for_each_case([](const OpCase& row) {
    const std::vector<std::size_t> sources = row.sources();
    if (sources.empty() || row.derivatives != Derivatives::Second) return;
    const Tensors arguments = row.arguments(0);
    if (std::ranges::any_of(arguments, [](const Tensor& x) { return x.size() > 400; })) return;
    const std::size_t first = sources.back();
    const Tensor along = random_floats(arguments[first].shape(), 3);

    GradientTape outer;
    GradientTape inner;
    for (const std::size_t source : sources) outer.watch(arguments[source]);
    inner.watch(arguments[first]);
    const Tensor value = row.run(arguments);
    const Tensor upstream = OpCase::upstream(value.shape());
    const Tensor target = sum(
        along * inner.gradient(value * value, arguments[first], {Unconnected::Zeros, upstream}));

    constexpr double kStep = 1e-4;
    const Values first_direction = to_doubles(along);
    const Values weights = to_doubles(upstream);
    const auto squared = [&](const Arrays& x) {
      Values values = row.expected(x).values;
      for (double& element : values) element *= element;
      return values;
    };
    const auto first_slope = [&](const Arrays& x) {
      return Values{slope(squared, weights, x, first, first_direction, kStep)};
    };
    const Arrays point = to_arrays(arguments);
    for (const std::size_t source : sources) {
      SCOPED_TRACE("operand " + std::to_string(source));
      const Tensor gradient = outer.gradient(target, arguments[source], {Unconnected::Zeros});
      for (const Values& direction : directions(gradient.shape())) {
        expect_slope(gradient, direction, slope(first_slope, {1}, point, source, direction, kStep));
      }
    }
  });
}

/// Replays one compiled function on changing data, beside eager code on the CPU.
void expect_compiled_matches_eager(const OpCase& row, Device device) {
  const auto function = [&](const Tensors& x) { return row.value_and_gradients(x); };
  if (!can_run(device, function, row.arguments(0))) return;
  const CompiledFunction compiled = compile(function, {.device = device});
  for (std::uint32_t call = 0; call < 3; ++call) {
    const Tensors arguments = row.arguments(call);
    Tensors placed;
    for (const Tensor& argument : arguments) placed.push_back(argument.to(device));
    const Tensors results = compiled(placed);
    expect_same(row, results, row.value_and_gradients(arguments));
    if (call == 0) expect_reference_value(row, arguments, results.at(0));
  }
  EXPECT_EQ(compiled.trace_count(), 1);
}

TEST_P(Table, CompiledMatchesEager) {
  for_each_case([](const OpCase& row) { expect_compiled_matches_eager(row, Device::cpu()); });
}

// A function uses the instruction set that was chosen when it was compiled.
TEST_P(Table, EveryInstructionSetAgrees) {
  const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for_each_case([&](const OpCase& row) {
    const auto function = [&](const Tensors& x) { return row.value_and_gradients(x); };
    const Tensors arguments = row.arguments(0);
    const Tensors expected = function(arguments);
    for (const std::int64_t target : targets) {
      SCOPED_TRACE(hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target);
      expect_same(row, compile(function, {.device = Device::cpu()})(arguments), expected);
      hwy::SetSupportedTargetsForTest(0);
    }
  });
}

TEST_P(Table, GpuMatchesCpu) {
  SKIP_WITHOUT_GPU();
  for_each_case([](const OpCase& row) { expect_compiled_matches_eager(row, Device::gpu()); });
}

using CompositeForms = DeviceTest;
ON_EACH_DEVICE(CompositeForms);

// A device's fused kernels save values of their own, from which the composite forms go on.
TEST_P(CompositeForms, GiveTheSameSecondGradientsCompiled) {
  OpCases rows = recurrence_cases();
  std::erase_if(rows,
                [](const OpCase& row) { return row.name.find("by gate") == std::string::npos; });
  std::ranges::copy(attention_cases(), std::back_inserter(rows));
  for (const OpCase& row : rows) {
    const Tensors arguments = row.arguments(0);
    if (std::ranges::any_of(arguments, [](const Tensor& x) { return x.size() > 400; })) continue;
    const auto second = [&](const Tensors& x) {
      GradientTape tape;
      const Tensors sources{x[0], x[1], x[2]};
      for (const Tensor& source : sources) tape.watch(source);
      Tensor penalty = zeros({});
      for (const Tensor& each : row.value_and_gradients(x)) penalty = penalty + sum(square(each));
      return tape.gradient(penalty, sources);
    };
    const Tensors found = compile(second, {.device = device()})(arguments);
    const Tensors expected = second(arguments);
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(same(found[i], expected[i], 1e-3)) << row.label();
  }
}

TEST(Ops, GpuConvolutionsMatchOnCudnn) {
  SKIP_WITHOUT_GPU();
  setenv("SUREFIT_CUDNN", "always", 1);
  for (const OpCase& row : convolution_cases()) {
    SCOPED_TRACE(row.label());
    expect_compiled_matches_eager(row, Device::gpu());
  }
  unsetenv("SUREFIT_CUDNN");
}

TEST(Ops, EveryRegisteredOperationHasARow) {
  const std::vector<std::string_view> names = operation_names();
  ASSERT_FALSE(names.empty());
  std::vector<std::string> missing(names.begin(), names.end());
  for (const OpFamily& family : op_families()) {
    for (const OpCase& row : family.cases()) {
      const std::string text = compile([&](const Tensors& x) { return row.value_and_gradients(x); },
                                       {.device = Device::cpu()})
                                   .explain(row.arguments(0));
      std::erase_if(missing, [&](const std::string& name) {
        return text.find(" = " + name + "(") != std::string::npos;
      });
    }
  }
  EXPECT_EQ(missing, std::vector<std::string>{});
}

}  // namespace
}  // namespace surefit::testing
