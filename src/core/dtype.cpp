#include "surefit/dtype.h"

#include <array>
#include <string>

#include "core/errors.h"

namespace surefit {
namespace {

struct Traits {
  DType dtype;
  std::string_view name;
  std::size_t size;
  bool floating;
};

// Indexed by DType.
constexpr std::array kTraits{
    Traits{DType::Bool, "bool", 1, false},      Traits{DType::UInt8, "uint8", 1, false},
    Traits{DType::Int32, "int32", 4, false},    Traits{DType::Int64, "int64", 8, false},
    Traits{DType::Float32, "float32", 4, true},
};

const Traits& traits(DType dtype) { return kTraits.at(static_cast<std::size_t>(dtype)); }

}  // namespace

std::string_view to_string(DType dtype) { return traits(dtype).name; }
std::size_t size_of(DType dtype) { return traits(dtype).size; }
bool is_floating(DType dtype) { return traits(dtype).floating; }

DType parse_dtype(std::string_view name) {
  std::string known;
  for (const Traits& row : kTraits) {
    if (row.name == name) return row.dtype;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", row.name);
  }
  fail("unsupported dtype \"{}\": expected one of {}", name, known);
}

}  // namespace surefit
