#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace surefit {

/// Element types. Mixed operands promote along Bool < UInt8 < Int32 < Int64 < Float32.
enum class DType : std::uint8_t { Bool, UInt8, Int32, Int64, Float32 };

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

}  // namespace surefit
