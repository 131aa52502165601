#pragma once

// Checks each plan before it first runs on a GPU. docs/verification.md has the method.

#include <cstdint>
#include <map>
#include <memory>

#include "verify/upcoming_step.h"
#include "verify/verification_run.h"

namespace surefit::verify {

/// What a job wants of verification.
struct Policy {
  bool is_on = true;
  bool may_move = false;  ///< Whether it may go on with the CPU, if its device fails.
};

/// Checks the plans of one function.
class Verifier {
 public:
  /// Whether plans on `device` are checked.
  static bool covers(Device device);

  /// Checks the next step, unless its plan has passed before, and returns how many of
  /// `most` steps may run until it is asked again. Changes no variable. Throws Mismatch.
  std::int64_t admit(const UpcomingStep& next, std::int64_t most);

 private:
  struct Record {
    bool done = false;
    int checks = 0;
    std::int64_t steps_to_next = 0;
  };

  void check(const UpcomingStep& next, Record& record);

  std::map<std::weak_ptr<Plan>, Record, std::owner_less<>> records_;
  std::uint64_t plans_ = 0;  ///< Those that it has been shown.
  bool has_tried_few_rows_ = false;
};

}  // namespace surefit::verify
