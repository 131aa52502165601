#pragma once

#include <string>

#include "surefit/finding.h"

namespace surefit {

/// As a terminal shows it: escaped, and with any fix on a second line.
std::string finding_text(const Finding& finding);

}  // namespace surefit
