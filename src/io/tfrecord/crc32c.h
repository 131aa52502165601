#pragma once

#include <cstdint>
#include <string_view>

namespace surefit {

/// The CRC with Castagnoli's polynomial, which is not zlib's.
std::uint32_t crc32c(std::string_view bytes);

/// The same, as it is computed on a processor that has no instruction for it.
std::uint32_t crc32c_by_tables(std::string_view bytes);

}  // namespace surefit
