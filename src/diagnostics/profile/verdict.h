#pragma once

#include <string>
#include <string_view>

#include "diagnostics/profile/run_profile.h"

namespace surefit {

/// What most limits the run, and what to do about it.
Breakdown::Verdict judge(const RunProfile& record);

std::string_view remedy_for(Breakdown::Part part);
constexpr std::string_view kStarvedRemedy =
    "stop other work on the machine, give the process more CPUs, or lower SUREFIT_THREADS to the "
    "CPUs that are free";

/// Such as "1.25 s" or "310 us".
std::string describe_seconds(double seconds);
/// A table of the parts and the layers, and the verdict.
std::string to_string(const Breakdown& breakdown);

}  // namespace surefit
