#include "engine/op_cases.h"

#include <cmath>
#include <random>

#include "core/shape.h"
#include "surefit/tape.h"

namespace surefit::testing {
namespace {

template <class T>
Tensor stored_as(const reference::Values& values, const Shape& shape) {
  return Tensor::from(std::vector<T>(values.begin(), values.end()), shape);
}

Tensor draw(const Input& input, std::uint32_t seed) {
  reference::Values values = input.values;
  if (values.empty()) {
    std::mt19937 engine(seed);
    values.resize(element_count(input.shape));
    for (double& value : values) {
      value = input.low + (input.high - input.low) * static_cast<double>(engine()) * 0x1p-32;
      if (!is_floating(input.dtype)) value = std::floor(value);
    }
  }
  switch (input.dtype) {
    case DType::Bool: return stored_as<bool>(values, input.shape);
    case DType::UInt8: return stored_as<std::uint8_t>(values, input.shape);
    case DType::Int32: return stored_as<std::int32_t>(values, input.shape);
    case DType::Int64: return stored_as<std::int64_t>(values, input.shape);
    case DType::Float32: return stored_as<float>(values, input.shape);
    default: return cast(stored_as<double>(values, input.shape), input.dtype);
  }
}

}  // namespace

std::string OpCase::label() const {
  std::string operands;
  for (const Input& input : inputs) {
    operands += (operands.empty() ? "" : ", ") + to_string(TensorType{input.shape, input.dtype});
  }
  return name + "(" + operands + ")";
}

Tensors OpCase::arguments(std::uint32_t seed) const {
  Tensors operands;
  for (const Input& input : inputs)
    operands.push_back(draw(input, std::size_t{seed} * 64 + operands.size()));
  return operands;
}

std::vector<std::size_t> OpCase::sources() const {
  std::vector<std::size_t> positions;
  if (derivatives == Derivatives::None || !is_floating(result)) return positions;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (is_floating(inputs[i].dtype)) positions.push_back(i);
  }
  return positions;
}

Tensors OpCase::value_and_gradients(const Tensors& operands) const {
  Tensors watched;
  for (const std::size_t i : sources()) watched.push_back(operands[i]);
  if (watched.empty()) return {run(operands)};
  GradientTape tape;
  for (const Tensor& source : watched) tape.watch(source);
  const Tensor value = run(operands);
  Tensors results = tape.gradient(
      value, watched, {.unconnected = Unconnected::Zeros, .upstream = upstream(value.shape())});
  results.insert(results.begin(), value);
  return results;
}

Tensor OpCase::upstream(const Shape& shape) {
  return draw({shape, DType::Float32, -1, 1}, 1'000'003);
}

const std::vector<OpFamily>& op_families() {
  static const std::vector<OpFamily> families{{"Unary", unary_cases},
                                              {"Binary", binary_cases},
                                              {"Creation", creation_cases},
                                              {"Reduction", reduction_cases},
                                              {"Product", product_cases},
                                              {"Layout", layout_cases},
                                              {"Indexing", indexing_cases},
                                              {"Scatter", scatter_cases},
                                              {"Convolution", convolution_cases},
                                              {"Pooling", pooling_cases},
                                              {"Recurrence", recurrence_cases},
                                              {"Attention", attention_cases},
                                              {"Control", control_cases},
                                              {"OtherFloats", other_float_cases},
                                              {"SmallIntegers", small_integer_cases}};
  return families;
}

Input any_values(const Shape& shape, DType dtype) {
  switch (dtype) {
    case DType::Bool: return {shape, dtype, 0, 2};
    case DType::UInt8: return {shape, dtype, 0, 256};
    case DType::UInt16: return {shape, dtype, 0, 65'536};
    case DType::UInt32: return {shape, dtype, 0, 9e7};  // Products wrap, and a double holds them.
    case DType::Int8: return {shape, dtype, -128, 128};
    case DType::Int16: return {shape, dtype, -32'768, 32'768};
    case DType::Int32:
    case DType::Int64: return {shape, dtype, -9, 10};
    default: return {shape, dtype};
  }
}

Input fixed_values(const Shape& shape, const reference::Values& values, DType dtype) {
  return {.shape = shape, .dtype = dtype, .values = values};
}

}  // namespace surefit::testing
