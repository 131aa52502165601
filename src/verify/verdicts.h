#pragma once

// The plans that have passed, on disk. A failure is never remembered: it is looked into anew.

#include <string>

#include "runtime/plan.h"

namespace surefit::verify {

/// All that a verdict depends on: the kernels and their memory, the card, and the very files of the
/// driver, the libraries and Surefit. The length of the data set is no part of it.
std::string verdict_key(const Plan& plan);

bool has_passed(const std::string& key);
void remember_pass(const std::string& key);

}  // namespace surefit::verify
