#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace surefit {

/// Which of the loop's checks run. Each goes by the id of its finding.
class Checks {
 public:
  /// All but those in `disabled` and in SUREFIT_DISABLE_CHECKS, where "all" stands for every one.
  /// Throws InputError for an unknown id.
  explicit Checks(const std::vector<std::string>& disabled = {});

  bool on(std::string_view id) const { return !off_.contains(id); }
  bool any_on() const;

 private:
  std::set<std::string, std::less<>> off_;
};

}  // namespace surefit
