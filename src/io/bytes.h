#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace surefit {

/// The number stored at `bytes`, which need no alignment.
template <class Number>
Number load_number(const void* bytes, std::endian order = std::endian::little) {
  std::array<char, sizeof(Number)> copy{};
  std::memcpy(copy.data(), bytes, copy.size());
  if (order != std::endian::native) std::reverse(copy.begin(), copy.end());
  return std::bit_cast<Number>(copy);
}

}  // namespace surefit
