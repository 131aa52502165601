#pragma once

#include <string>

namespace surefit::cli {

/// Whether writing to `out` would replace `input`, or a file in that folder, under any name and
/// through any link. A folder's models, timelines and earlier predictions do not count.
bool would_replace(const std::string& out, const std::string& input);

}  // namespace surefit::cli
