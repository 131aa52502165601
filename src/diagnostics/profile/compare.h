#pragma once

#include <string>
#include <vector>

#include "diagnostics/profile/run_profile.h"

namespace surefit {

/// A reason why one run took longer than another.
struct Cause {
  std::string id;  ///< A part's key, "steps" or "host-starved".
  double seconds;  ///< Negative where the slower run was the quicker.
  std::string message;
  std::string remedy;
};

/// The reasons why `slower` took longer, the largest first. Their seconds add up to the difference
/// in wall time.
std::vector<Cause> explain(const RunProfile& slower, const RunProfile& faster);

/// The facts that differ, each such as "threads: 2 against 16".
std::vector<std::string> differences(const SpeedFacts& slower, const SpeedFacts& faster);

}  // namespace surefit
