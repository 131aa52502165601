#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace surefit {

/// Element types. Mixed operands promote as in JAX: to the narrowest type that holds both, where
/// any float outranks any integer. The order here means nothing.
enum class DType : std::uint8_t {
  Bool,
  UInt8,
  Int32,
  Int64,
  Float32,
  Int8,
  Int16,
  UInt16,
  UInt32,
  Float16,
  BFloat16,
  Float64,
};

/// NumPy's name for the type, such as "float32".
std::string_view to_string(DType dtype);
/// The inverse of `to_string`. Throws InputError for any other name.
DType parse_dtype(std::string_view name);
/// Bytes per element.
std::size_t size_of(DType dtype);
bool is_floating(DType dtype);

/// The DType that stores the C++ type T.
template <class T>
constexpr DType dtype_of() = delete;
template <>
constexpr DType dtype_of<bool>() {
  return DType::Bool;
}
template <>
constexpr DType dtype_of<std::uint8_t>() {
  return DType::UInt8;
}
template <>
constexpr DType dtype_of<std::int32_t>() {
  return DType::Int32;
}
template <>
constexpr DType dtype_of<std::int64_t>() {
  return DType::Int64;
}
template <>
constexpr DType dtype_of<float>() {
  return DType::Float32;
}
template <>
constexpr DType dtype_of<std::int8_t>() {
  return DType::Int8;
}
template <>
constexpr DType dtype_of<std::int16_t>() {
  return DType::Int16;
}
template <>
constexpr DType dtype_of<std::uint16_t>() {
  return DType::UInt16;
}
template <>
constexpr DType dtype_of<std::uint32_t>() {
  return DType::UInt32;
}
template <>
constexpr DType dtype_of<double>() {
  return DType::Float64;
}

}  // namespace surefit
