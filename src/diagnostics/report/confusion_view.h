#pragma once

#include <string>

#include "diagnostics/report/confusion.h"

namespace surefit::html {

/// The matrix and the most frequent mistakes. Of many classes it shows those most mistaken.
std::string confusion_view(const Confusion& confusion);

}  // namespace surefit::html
