#pragma once

// How the dtypes relate to each other, and to C++ types.

#include <array>
#include <cstdint>
#include <type_traits>

#include "core/half.h"
#include "surefit/dtype.h"

namespace surefit {

inline constexpr std::array kAllDTypes{
    DType::Bool,  DType::UInt8, DType::UInt16,  DType::UInt32,   DType::Int8,    DType::Int16,
    DType::Int32, DType::Int64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

/// Whether it has negative values.
bool is_signed(DType dtype);

/// The narrowest dtype that holds both, where any float outranks any integer.
DType promote(DType a, DType b);

/// Kernels compute in int32, int64, float32 and float64 alone. This is the one that holds `dtype`.
DType held_as(DType dtype);

inline bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// The C++ type of `held_as`, for the C++ type of an element.
template <class T>
using Held =
    std::conditional_t<std::is_class_v<T>, float,
                       std::conditional_t<std::is_same_v<T, std::uint32_t>, std::int64_t,
                                          std::conditional_t<(sizeof(T) < 4), std::int32_t, T>>>;

/// Calls `visit` with a zero of the type that stores `dtype`. A bool is a uint8 that is 0 or 1.
template <class Visit>
decltype(auto) visit_element(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return visit(std::uint8_t{});
    case DType::UInt16: return visit(std::uint16_t{});
    case DType::UInt32: return visit(std::uint32_t{});
    case DType::Int8: return visit(std::int8_t{});
    case DType::Int16: return visit(std::int16_t{});
    case DType::Int32: return visit(std::int32_t{});
    case DType::Int64: return visit(std::int64_t{});
    case DType::Float16: return visit(Float16{});
    case DType::BFloat16: return visit(BFloat16{});
    case DType::Float64: return visit(double{});
    case DType::Float32: break;
  }
  return visit(float{});
}

/// The same with the type that holds `dtype` in a kernel.
template <class Visit>
decltype(auto) visit_held(DType dtype, const Visit& visit) {
  return visit_element(dtype, [&]<class T>(T) -> decltype(auto) { return visit(Held<T>{}); });
}

}  // namespace surefit
