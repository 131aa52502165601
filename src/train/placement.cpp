#include "train/placement.h"

#include "core/device.h"
#include "core/errors.h"

namespace surefit {
namespace {

Placement open(Device device, std::string reason) {
  open_device(device);
  return {device, std::move(reason), {}};
}

Device parse_request(std::string_view request) {
  try {
    return Device::parse(request);
  } catch (const InputError&) {
    fail("unknown device \"{}\": expected auto, cpu, gpu or gpu:N", request);
  }
}

}  // namespace

Placement place_automatically(const DeviceList& devices) {
  for (const DeviceInfo& info : devices.usable) {
    if (info.device.is_gpu()) return {info.device, fmt::format("{} is usable", info.name), {}};
  }
  if (!devices.gpu_present) return {Device::cpu(), "no GPU was found", {}};
  return {Device::cpu(),
          "the GPU is not usable",
          {{.id = "gpu-unusable",
            .severity = Severity::Warning,
            .message = fmt::format("running on the CPU, because the GPU is not usable: {}",
                                   devices.gpu_problem),
            .fix = "remove that cause, or ask for the device \"cpu\" to silence this warning"}}};
}

Placement place(std::string_view request) {
  if (request.empty()) {
    if (const auto device = device_from_environment())
      return open(*device, "set by SUREFIT_DEVICE");
  } else if (request != "auto") {
    return open(parse_request(request), "as requested");
  }
  Placement placement = place_automatically(list_devices());
  placement.automatic = true;
  open_device(placement.device);
  return placement;
}

}  // namespace surefit
