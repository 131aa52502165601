#pragma once

#include <string>
#include <vector>

#include "doctor/snapshot.h"
#include "surefit/finding.h"

// What both return is safe to print, whatever the snapshot holds.
namespace surefit::doctor {

/// Errors, then warnings, then the rest; among equals, a cause comes before what it could explain.
std::vector<Finding> diagnose(const Snapshot& snapshot);

/// A few lines that describe the machine.
std::string summarize(const Snapshot& snapshot);

}  // namespace surefit::doctor
