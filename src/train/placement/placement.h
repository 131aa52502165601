#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "surefit/device.h"
#include "surefit/finding.h"

namespace surefit {

struct Workload;

/// Where a job runs, and why.
struct Placement {
  Device device;
  std::string reason;             ///< A clause, such as "as requested" or "no GPU was found".
  std::vector<Finding> findings;  ///< `gpu-unusable`, if "auto" had to pass over a GPU.
  bool automatic = false;         ///< No device was named, so the job may move to another.
  bool every_gpu = false;         ///< "gpu:all": the other usable GPUs train along with `device`.
};

/// The line that tells the user.
std::string to_string(const Placement& placement);

// A `request` is "auto", "cpu", "gpu", "gpu:N" or "gpu:all". An empty one means SUREFIT_DEVICE, or
// "auto" if that is not set. Any other is an InputError, and a named GPU that is not usable is a
// DeviceError. Under mpirun, every request but "cpu" and "gpu:N" gives each rank a GPU of its own.

bool is_automatic(std::string_view request);

/// Chooses and opens the device on which a job will end first. `describe` is called only for
/// "auto" on a machine with a GPU, and the driver is started only if the job wants it.
Placement place(std::string_view request, const std::function<Workload()>& describe);

/// The same for work that is not known, for which "auto" takes any usable GPU.
Placement place(std::string_view request);

/// The same for a resumed job. "auto" keeps to the kind of device that it began on, which is
/// `before`.
Placement place_again(std::string_view request, Device before);

/// The first GPU in `devices`, or else the CPU and why.
Placement place_automatically(const DeviceList& devices);

/// Whether there is a card or a driver. It starts neither.
bool gpu_may_exist();

/// Opens a GPU on another thread, for a job that "auto" is expected to put there. A later `place`
/// still chooses as if the GPU were closed.
std::future<void> open_gpu_ahead();

}  // namespace surefit
