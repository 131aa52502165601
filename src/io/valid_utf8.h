#pragma once

#include <string>
#include <string_view>

namespace surefit {

/// The text, with U+FFFD for each byte that is not part of a UTF-8 character.
std::string valid_utf8(std::string_view text);

/// The text, with an escape such as \xe9 for each of those bytes, so that names stay distinct.
std::string escaped_utf8(std::string_view text);

}  // namespace surefit
