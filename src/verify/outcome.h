#pragma once

#include <string>
#include <vector>

#include "surefit/device.h"
#include "surefit/error.h"
#include "verify/digest.h"

namespace surefit::verify {

/// A device computed something wrongly. The message is a clause that says what.
class Mismatch : public Error {
 public:
  using Error::Error;

  Device device;  ///< The `Verifier` fills this in.
};

/// What a step leaves: each variable that it writes, and then each of its results.
using Outcome = std::vector<Digest>;

/// Names entry `index` of an outcome, given the variables that the step writes.
std::string name_in_outcome(const Variables& written, std::size_t index);

/// How far one entry of an outcome is from the reference, and what may excuse that.
struct Difference {
  /// `before` is null for a result, which is measured against its own size.
  Difference(const Digest& actual, const Digest& expected, const Digest* before);

  double allowed() const { return change / 100 + rounding + excuse; }
  /// Where the reference's own values are not finite, there is nothing to hold the device to.
  bool is_wrong() const;

  double error;
  double change;
  double rounding;    ///< What storing the value may have rounded away.
  double excuse = 0;  ///< A multiple of how far noise moves the entry.
};

bool any_is_wrong(const std::vector<Difference>& differences);
/// Throws Mismatch for the first difference from the unfused step that is wrong, if one is.
void require_agreement(const std::vector<Difference>& differences, const Variables& written);

}  // namespace surefit::verify
