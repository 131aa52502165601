#include "commands.h"
#include "train/placement/placement.h"

namespace surefit::cli {

void devices(Report& report) {
  const DeviceList list = list_devices();
  std::vector<std::string> entries;
  for (const DeviceInfo& info : list.usable) {
    const double gibibytes = static_cast<double>(info.memory_bytes) / 0x1p30;
    report.print(fmt::format("{:<6} {}: {}, {:.1f} GiB", to_string(info.device), info.name,
                             info.detail, gibibytes));
    entries.push_back(json_object({{"device", json_string(to_string(info.device))},
                                   {"name", json_string(info.name)},
                                   {"detail", json_string(info.detail)},
                                   {"memory_bytes", std::to_string(info.memory_bytes)}}));
  }
  report.set("devices", json_list(entries));

  const bool problem = !list.gpu_problem.empty();
  if (problem) report.print("No usable GPU: " + list.gpu_problem);
  report.set("gpu_problem", problem ? json_string(list.gpu_problem) : "null");

  const Placement placement = place_automatically(list);
  report.print(fmt::format("auto chooses {}{}: {}", to_string(placement.device),
                           placement.device.is_gpu() ? " for a long job" : "", placement.reason));
  report.set("auto", json_string(to_string(placement.device)));
  for (const Finding& finding : placement.findings) report.show(finding);
}

}  // namespace surefit::cli
