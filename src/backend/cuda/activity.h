#pragma once

// When a GPU ran each kernel and copy.

#include <memory>
#include <string>
#include <vector>

#include "runtime/timing.h"

namespace surefit::cuda {

/// Throws DeviceError, naming the cause, if CUPTI is missing or another tool holds it.
std::unique_ptr<ActivityRecorder> record_activity(int index);

/// Gives each kernel in `activities` its work, from the order in which `log` queued them, and keeps
/// in `log` what they point to. Generated kernels are known by name and size. A library may launch
/// any number of its own, so those between two generated ones belong to the calls between them.
///
/// Returns what went wrong, if the records are not of those launches. No kernel then has a work.
std::string match_activities(std::vector<Activity>& activities, KernelLog& log);

}  // namespace surefit::cuda
