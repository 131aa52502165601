#pragma once

// The system's extended regular expressions, which here ignore case. They stand in for std::regex,
// which recurses on the text's length and is very slow to build. A bad pattern throws Error.

#include <optional>
#include <string>

namespace surefit::os {

/// Whether the pattern matches anywhere in the text.
bool regex_matches(const std::string& text, const std::string& pattern);
/// What the pattern's first group matches, if anything.
std::optional<std::string> regex_capture(const std::string& text, const std::string& pattern);

}  // namespace surefit::os
