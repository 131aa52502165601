#pragma once

#include <string>
#include <vector>

#include "runtime/phase_timer.h"
#include "runtime/timing.h"

namespace surefit {

/// What the training thread and the device did, each in order, over the start of a run.
struct Timeline {
  std::vector<PartSpan> spans;
  std::vector<Activity> activities;
};

/// Makes the two records comparable. If either was cut off at its limit, both are cut to the
/// shorter one. Each activity then loses the time that it overlaps an earlier one of its kind,
/// because a GPU starts a kernel early and lets it wait for the one before.
void tidy(Timeline& timeline);

/// Divides the breakdown's compute time into kernels, copies that no kernel hid, and gaps. It then
/// divides the kernels' time among the layers. The proportions come from `timeline`, after `tidy`.
void refine(Breakdown& breakdown, const Timeline& timeline);

void write_timeline(const Timeline& timeline, const std::string& path);

}  // namespace surefit
