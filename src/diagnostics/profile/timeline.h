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

/// Ends both records where the shorter one does, if either was cut at its limit. Then takes from
/// each activity the time that it overlaps an earlier one of its kind: a GPU starts a kernel early,
/// to wait for the one before.
void tidy(Timeline& timeline);

/// Divides the time that `breakdown` has as compute into kernels, copies that no kernel hid, and
/// gaps, and the kernels' into layers, all in the proportions of the tidy timeline.
void refine(Breakdown& breakdown, const Timeline& timeline);

void write_timeline(const Timeline& timeline, const std::string& path);

}  // namespace surefit
