#include "verify/verdicts.h"

#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernel_cache.h"
#include "compiler/schedule/regions.h"

namespace surefit::verify {
namespace {

namespace fs = std::filesystem;

cuda::KernelCache verdicts() {
  const fs::path kernels = cuda::KernelCache::default_folder();
  return cuda::KernelCache(kernels.empty() ? kernels : kernels.parent_path() / "verified");
}

bool holds_surefit(const dl_phdr_info& object) {
  const auto here = reinterpret_cast<ElfW(Addr)>(&holds_surefit) - object.dlpi_addr;
  return std::any_of(object.dlpi_phdr, object.dlpi_phdr + object.dlpi_phnum, [&](const auto& part) {
    return part.p_type == PT_LOAD && here - part.p_vaddr < part.p_memsz;
  });
}

/// A file's path, size and time tell more versions apart than the number that it reports.
std::string loaded_code() {
  std::vector<std::string> files;
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
    constexpr std::array kStems{"libcuda.so", "libnvrtc.so", "libcublasLt.so", "libcudnn.so"};
    const fs::path name = *object->dlpi_name != 0 ? object->dlpi_name : "/proc/self/exe";
    const auto matches = [&](const char* stem) {
      return name.filename().string().starts_with(stem);
    };
    if (!holds_surefit(*object) && std::ranges::none_of(kStems, matches)) return 0;
    std::error_code error;
    static_cast<std::vector<std::string>*>(found)->push_back(
        fmt::format("{} {} {}\n", fs::canonical(name, error).string(), fs::file_size(name, error),
                    fs::last_write_time(name, error).time_since_epoch().count()));
    return 0;
  };
  dl_iterate_phdr(visit, &files);
  std::ranges::sort(files);
  return fmt::format("{}", fmt::join(files, ""));
}

std::string card_of(Device device) {
  std::string card = to_string(device);
  if (!device.is_gpu()) return card;
  for (const DeviceInfo& info : cuda::list_gpus().usable) {
    if (info.device == device) card += fmt::format(" {}, {}", info.name, info.detail);
  }
  return card;
}

}  // namespace

std::string verdict_key(const Plan& plan) {
  const Schedule& schedule = plan.schedule();
  std::string text = schedule.tf32 ? "tf32\n" : "float32\n";
  for (const Slot& slot : schedule.slots) {
    text += fmt::format("{} {} {}\n", static_cast<int>(slot.role),
                        static_cast<int>(slot.type.dtype), slot.offset);
  }
  for_each_region(schedule.regions, [&](const Region& region) {
    text += fmt::format("region {} {} {}", static_cast<int>(region.kind), region.count,
                        region.selector);
    for (const Block& block : region.blocks)
      text += fmt::format(" {}-{}", block.stages.begin, block.stages.end);
  });
  for (const Stage& stage : schedule.stages) {
    text += "stage\n";
    for (const Kernel& kernel : stage) {
      text += to_string(kernel);
      append_key(text, kernel.attrs);
      for (const int slot : kernel.inputs) append_key(text, schedule.slots[slot].type);
    }
  }
  return fmt::format("verdict 1\n{}\n{}{}", card_of(plan.device()), loaded_code(), text);
}

bool has_passed(const std::string& key) { return verdicts().find(key).has_value(); }

void remember_pass(const std::string& key) {
  constexpr std::uintmax_t kMostBytes = std::uintmax_t{32} << 20;
  const cuda::KernelCache cache = verdicts();
  if (cache.store(key, "passed")) cache.trim(kMostBytes);
}

}  // namespace surefit::verify
