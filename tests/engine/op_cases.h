#pragma once

// The table of operation cases. One row drives every check: float64 values, finite differences,
// eager against compiled, and the GPU against the reference and the CPU.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/reference.h"
#include "surefit/ops.h"

namespace surefit::testing {

/// An operand: `values` if there are any, and otherwise uniform in [low, high).
struct Input {
  Shape shape;
  DType dtype = DType::Float32;
  double low = -2;
  double high = 2;
  reference::Values values{};
};

/// How far finite differences can be trusted: not at all, away from kinks, or everywhere.
enum class Derivatives { None, First, Second };

struct OpCase {
  std::string name;
  std::vector<Input> inputs;
  std::function<Tensor(const Tensors&)> run;
  /// Its result is then stored as `result` would store it: integers wrap and floats overflow.
  std::function<reference::Array(const reference::Arrays&)> expected;
  DType result = DType::Float32;
  Derivatives derivatives = Derivatives::Second;
  double tolerance = 1e-5;

  /// Such as "add(float32[3], int32[])".
  std::string label() const;
  /// CPU tensors, which differ from seed to seed unless their values are fixed.
  Tensors arguments(std::uint32_t seed) const;
  /// The positions of the inputs whose gradients are checked.
  std::vector<std::size_t> sources() const;
  /// The result, then the gradient of sum(result * upstream(result's shape)) for each source.
  Tensors value_and_gradients(const Tensors& operands) const;
  static Tensor upstream(const Shape& shape);
};
using OpCases = std::vector<OpCase>;

// The table's families.
OpCases unary_cases();
OpCases binary_cases();
OpCases creation_cases();
OpCases reduction_cases();
OpCases product_cases();
OpCases layout_cases();
OpCases indexing_cases();
OpCases scatter_cases();
OpCases convolution_cases();
OpCases pooling_cases();
OpCases recurrence_cases();
OpCases attention_cases();
OpCases control_cases();
OpCases other_float_cases();
OpCases small_integer_cases();

struct OpFamily {
  const char* name;
  OpCases (*cases)();
};
/// The whole table.
const std::vector<OpFamily>& op_families();

/// Values of any dtype: floats around zero, and integers of both signs where the dtype has them.
Input any_values(const Shape& shape, DType dtype = DType::Float32);
Input fixed_values(const Shape& shape, const reference::Values& values,
                   DType dtype = DType::Float32);

}  // namespace surefit::testing
