#pragma once

#include <functional>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "surefit/finding.h"
#include "train/checks.h"

namespace surefit::guards {

/// Passes on a run's findings: each id once, and no symptom of a cause that is already named.
class FindingLog {
 public:
  FindingLog(Checks checks, std::function<void(const Finding&)> pass_on)
      : checks_(std::move(checks)), pass_on_(std::move(pass_on)) {}

  const Checks& checks() const { return checks_; }
  bool has(std::string_view id) const { return reported_.contains(id); }
  /// Whether a finding with any of these ids would be passed on.
  bool wants(std::initializer_list<std::string_view> ids) const;

  void report(const std::vector<Finding>& findings);
  /// Suppresses this id, because the finding has reached the user in another way.
  void count_as_reported(const std::string& id) { reported_.insert(id); }

 private:
  Checks checks_;
  std::function<void(const Finding&)> pass_on_;
  std::set<std::string, std::less<>> reported_;
};

}  // namespace surefit::guards
