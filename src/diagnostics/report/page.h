#pragma once

#include <string>

#include "diagnostics/report/run_record.h"

namespace surefit::html {

/// The whole report: page.html, filled in.
std::string page(const RunRecord& run);

}  // namespace surefit::html
