#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "surefit/device.h"
#include "surefit/finding.h"

namespace surefit {

/// Where a job runs, and why.
struct Placement {
  Device device;
  std::string reason;             ///< A clause, such as "as requested" or "no GPU was found".
  std::vector<Finding> findings;  ///< `gpu-unusable`, if "auto" had to pass over a GPU.
  bool automatic = false;         ///< No device was named, so the job may move to another.
};

/// Chooses and opens a device. `request` is "auto", "cpu", "gpu", "gpu:N", or empty for
/// SUREFIT_DEVICE and failing that "auto". Throws DeviceError if a GPU that was named is not
/// usable, and InputError for any other request.
Placement place(std::string_view request);

/// What "auto" chooses among `devices`.
Placement place_automatically(const DeviceList& devices);

}  // namespace surefit
