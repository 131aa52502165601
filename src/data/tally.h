#pragma once

#include <cstdint>
#include <string>

namespace surefit {

/// How often something happened, with the first few cases, for a finding.
class Tally {
 public:
  void add(const std::string& example) {
    if (++count_ <= kShown) examples_ += (count_ > 1 ? "; " : "") + example;
  }
  std::int64_t count() const { return count_; }
  std::string examples() const {
    return count_ > kShown ? examples_ + "; and " + std::to_string(count_ - kShown) + " more"
                           : examples_;
  }

 private:
  static constexpr std::int64_t kShown = 5;

  std::int64_t count_ = 0;
  std::string examples_;
};

}  // namespace surefit
