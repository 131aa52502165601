#include "surefit/dtype.h"

#include <algorithm>
#include <array>
#include <string>

#include "core/dtypes.h"
#include "core/errors.h"

namespace surefit {
namespace {

enum class Kind { Unsigned, Signed, Floating };

struct Traits {
  DType dtype;
  std::string_view name;
  std::size_t size;
  Kind kind;
};

// Indexed by DType.
constexpr auto kTraits = std::to_array<Traits>({
    {DType::Bool, "bool", 1, Kind::Unsigned},
    {DType::UInt8, "uint8", 1, Kind::Unsigned},
    {DType::Int32, "int32", 4, Kind::Signed},
    {DType::Int64, "int64", 8, Kind::Signed},
    {DType::Float32, "float32", 4, Kind::Floating},
    {DType::Int8, "int8", 1, Kind::Signed},
    {DType::Int16, "int16", 2, Kind::Signed},
    {DType::UInt16, "uint16", 2, Kind::Unsigned},
    {DType::UInt32, "uint32", 4, Kind::Unsigned},
    {DType::Float16, "float16", 2, Kind::Floating},
    {DType::BFloat16, "bfloat16", 2, Kind::Floating},
    {DType::Float64, "float64", 8, Kind::Floating},
});

const Traits& traits(DType dtype) { return kTraits.at(static_cast<std::size_t>(dtype)); }

}  // namespace

std::string_view to_string(DType dtype) { return traits(dtype).name; }
std::size_t size_of(DType dtype) { return traits(dtype).size; }
bool is_floating(DType dtype) { return traits(dtype).kind == Kind::Floating; }
bool is_signed(DType dtype) { return traits(dtype).kind != Kind::Unsigned; }

DType promote(DType a, DType b) {
  const auto holds = [](DType wide, DType narrow) {
    if (wide == narrow || narrow == DType::Bool) return true;
    if (is_floating(wide) != is_floating(narrow)) return is_floating(wide);
    return size_of(wide) > size_of(narrow) && (is_signed(wide) || !is_signed(narrow));
  };
  if (holds(a, b)) return a;
  if (holds(b, a)) return b;
  return *std::ranges::find_if(kAllDTypes, [&](DType c) { return holds(c, a) && holds(c, b); });
}

DType held_as(DType dtype) {
  return visit_held(dtype, []<class T>(T) { return dtype_of<T>(); });
}

DType parse_dtype(std::string_view name) {
  std::string known;
  for (const DType dtype : kAllDTypes) {
    if (to_string(dtype) == name) return dtype;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", to_string(dtype));
  }
  fail("unsupported dtype \"{}\": expected one of {}", name, known);
}

}  // namespace surefit
