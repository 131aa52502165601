#include "diagnostics/guards/finding_log.h"

#include <algorithm>

namespace surefit::guards {
namespace {

struct Explanation {
  std::vector<std::string_view> symptoms;
  std::vector<std::string_view> causes;
};

const std::vector<Explanation>& explanations() {
  static const std::vector<Explanation> all{
      {{"not-learning", "worse-than-guessing", "learning-rate-too-high"},
       {"not-learning", "worse-than-guessing", "learning-rate-too-high", "single-unit-softmax",
        "double-softmax", "loss-mismatch", "no-gradient", "unscaled-input", "id-column",
        "stateful-shuffled"}},
      {{"no-gradient"}, {"single-unit-softmax", "loss-mismatch", "not-learning"}},
      {{"overfitting"},
       {"skewed-validation-split", "scale-mismatch", "batch-norm-lag", "worse-than-guessing",
        "learning-rate-too-high"}},
      {{"class-imbalance", "scale-mismatch"}, {"skewed-validation-split"}},
      {{"unscaled-input"}, {"id-column"}},
      {{"loss-mismatch"}, {"single-unit-softmax"}},
      {{"metric-mismatch"}, {"single-unit-softmax", "double-softmax", "loss-mismatch"}},
  };
  return all;
}

}  // namespace

bool FindingLog::wants(std::initializer_list<std::string_view> ids) const {
  return std::ranges::any_of(ids, [&](std::string_view id) {
    const auto explains = [&](const Explanation& known) {
      return std::ranges::count(known.symptoms, id) > 0 &&
             std::ranges::any_of(known.causes, [&](std::string_view cause) { return has(cause); });
    };
    return checks_.on(id) && !has(id) && std::ranges::none_of(explanations(), explains);
  });
}

void FindingLog::report(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    if (!wants({finding.id})) continue;
    reported_.insert(finding.id);
    pass_on_(finding);
  }
}

}  // namespace surefit::guards
