#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "diagnostics/report/confusion.h"
#include "runtime/breakdown.h"
#include "surefit/finding.h"

namespace surefit {

/// Values by epoch, from 0. Epochs may be missing, and values need not be finite.
using Series = std::map<std::int64_t, double>;

/// All that a run's report shows. Any text may be the user's.
struct RunRecord {
  enum class Outcome { Finished, Interrupted, Failed };

  std::string model{};
  std::int64_t parameters = 0;
  std::string folder{};
  std::string device{};
  std::string reason{};  ///< Why the device was chosen.

  Outcome outcome = Outcome::Finished;
  std::string failure{};  ///< What was thrown, if no finding says it.
  std::vector<Finding> findings{};

  std::int64_t epochs = 0;  ///< The epochs that were asked for.
  /// The epochs before a resumed run began, which `seconds` and `breakdown` leave out.
  std::int64_t resumed_after = 0;
  std::int64_t steps_per_epoch = 0;
  double seconds = 0;
  std::map<std::string, Series> metrics{};  ///< Under the names of Logs.
  Series epoch_seconds{};
  Series learning_rate{};

  std::optional<Confusion> confusion{};
  std::optional<Breakdown> breakdown{};
};

}  // namespace surefit
