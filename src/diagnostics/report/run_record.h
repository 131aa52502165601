#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "diagnostics/report/confusion.h"
#include "diagnostics/report/regression.h"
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
  /// The data and the settings, each with its label.
  std::vector<std::pair<std::string, std::string>> settings{};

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

  /// By name: the finished model's scores, and any of a trivial baseline.
  std::map<std::string, double> scores{}, baseline{};
  std::string scored_set = "test";
  std::optional<Confusion> confusion{};
  std::optional<Regression> regression{};
  std::optional<Breakdown> breakdown{};
};

}  // namespace surefit
