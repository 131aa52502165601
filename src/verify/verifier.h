#pragma once

// Checks each plan before it first trains on a GPU. docs/verification.md has the method.

#include <cstdint>
#include <map>
#include <memory>

#include "surefit/finding.h"
#include "verify/upcoming_step.h"
#include "verify/verification_run.h"

namespace surefit::verify {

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

  static void check(const UpcomingStep& next, Record& record);

  std::map<std::weak_ptr<Plan>, Record, std::owner_less<>> records_;
};

/// `device-mismatch`: a warning if the run goes on with the CPU, and otherwise an error.
Finding finding_of(const Mismatch& mismatch, Device device, bool goes_on);

}  // namespace surefit::verify
