#include "data/batch_source.h"

#include <algorithm>
#include <cstring>

#include "core/thread_pool.h"

namespace surefit {
namespace {

/// Calls `copy(first, last)` on even shares of `count` items, which are `bytes` in all.
template <class Copy>
void share_out(std::size_t count, std::size_t bytes, int threads, const Copy& copy) {
  constexpr std::size_t kLeastBytes = 128 << 10;
  if (bytes == 0) return;
  const auto shares = std::clamp<std::size_t>(bytes / kLeastBytes, 1, threads);
  parallel_for(static_cast<int>(shares), threads,
               [&](int share) { copy(count * share / shares, count * (share + 1) / shares); });
}

}  // namespace

void copy_in_parallel(std::span<std::byte> to, const void* from, int threads) {
  share_out(to.size(), to.size(), threads, [&](std::size_t first, std::size_t last) {
    std::memcpy(to.data() + first, static_cast<const std::byte*>(from) + first, last - first);
  });
}

void gather_in_parallel(std::span<std::byte> to, const void* from,
                        std::span<const std::int32_t> rows, int threads) {
  share_out(rows.size(), to.size(), threads, [&](std::size_t first, std::size_t last) {
    const std::size_t width = to.size() / rows.size();
    for (std::size_t i = first; i < last; ++i) {
      std::memcpy(&to[i * width], static_cast<const std::byte*>(from) + rows[i] * width, width);
    }
  });
}

}  // namespace surefit
