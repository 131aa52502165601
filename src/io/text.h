#pragma once

#include <cstddef>
#include <string>

namespace surefit {

/// A text file as UTF-8 without a byte-order mark. UTF-16 that starts with one, as Windows's
/// programs write it, is converted. Throws if the file has more than `max_bytes`.
std::string read_text(const std::string& path, std::size_t max_bytes);

}  // namespace surefit
