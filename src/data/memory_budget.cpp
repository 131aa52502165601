#include "data/memory_budget.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/errors.h"

namespace surefit {

std::uint64_t memory_budget() {
  if (const char* given = std::getenv("SUREFIT_DATA_MIB"); given != nullptr && *given != '\0') {
    const std::string_view text = given;
    std::uint32_t mebibytes = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
    if (error != std::errc() || end != text.end()) {
      fail("SUREFIT_DATA_MIB is \"{}\": expected a whole number of at least 0", text);
    }
    return std::uint64_t{mebibytes} << 20;
  }
  return os::available_host_memory() / 2;
}

}  // namespace surefit
