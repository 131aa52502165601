#include "core/out_of_memory.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/errors.h"
#include "surefit/memory.h"

namespace surefit {
namespace {

constinit std::atomic<std::int64_t> limit_set{0};  // 0 if none is.

}  // namespace

std::string describe_bytes(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 0x1p30) return fmt::format("{:.2f} GiB", size / 0x1p30);
  if (size >= 0x1p20) return fmt::format("{:.1f} MiB", size / 0x1p20);
  return size >= 0x1p10 ? fmt::format("{:.0f} KiB", size / 0x1p10) : fmt::format("{} bytes", bytes);
}

void set_gpu_memory_limit(std::optional<std::int64_t> bytes) {
  if (bytes && *bytes < 1) fail("the limit on GPU memory must be positive, got {} bytes", *bytes);
  limit_set = bytes.value_or(0);
}

std::uint64_t gpu_memory_limit() {
  if (const std::int64_t bytes = limit_set; bytes > 0) return bytes;
  const char* given = std::getenv("SUREFIT_GPU_MEMORY_MIB");
  if (given == nullptr || *given == '\0') return kNoMemoryLimit;
  const std::string_view text = given;
  std::uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
  if (error != std::errc() || end != text.end() || mebibytes == 0)
    fail("SUREFIT_GPU_MEMORY_MIB is \"{}\": expected a whole number of at least 1", text);
  return std::uint64_t{mebibytes} << 20;
}

}  // namespace surefit
