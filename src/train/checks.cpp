#include "train/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include "core/errors.h"

namespace surefit {
namespace {

constexpr auto kIds = std::to_array<std::string_view>({
    "class-imbalance",
    "device-mismatch",
    "double-softmax",
    "frozen-random-weights",
    "input-bound",
    "input-stalled",
    "label-out-of-range",
    "loss-mismatch",
    "no-gradient",
    "non-finite",
    "non-finite-input",
    "not-learning",
    "overfitting",
    "single-unit-softmax",
    "skewed-validation-split",
    "slow-dtype",
    "unscaled-input",
});

}  // namespace

Checks::Checks(const std::vector<std::string>& disabled) : off_(disabled.begin(), disabled.end()) {
  if (const char* listed = std::getenv("SUREFIT_DISABLE_CHECKS")) {
    std::istringstream stream(listed);
    for (std::string id; std::getline(stream, id, ',');) off_.insert(id);
  }
  for (const std::string& id : off_) {
    if (id != "all" && std::ranges::find(kIds, id) == kIds.end())
      fail("there is no check \"{}\" to switch off: expected all, {}", id, fmt::join(kIds, ", "));
  }
  if (off_.contains("all")) off_ = {kIds.begin(), kIds.end()};
}

}  // namespace surefit
