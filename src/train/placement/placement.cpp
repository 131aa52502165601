#include "train/placement/placement.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "core/device.h"
#include "core/errors.h"
#include "core/ranks.h"
#include "core/thread_pool.h"
#include "runtime/gpu_platform.h"
#include "train/placement/batch_advice.h"
#include "train/placement/choice.h"
#include "verify/fallback.h"

namespace surefit {
namespace {

constinit std::atomic<bool> opened_ahead{false};

Placement open(Device device, std::string reason) {
  open_device(device);
  return {device, std::move(reason), {}};
}

Device parse_request(std::string_view request) {
  try {
    return Device::parse(request);
  } catch (const InputError&) {
    fail("unknown device \"{}\": expected auto, cpu, gpu, gpu:N or gpu:all", request);
  }
}

Placement chosen_cpu(std::string reason) {
  return {.device = Device::cpu(), .reason = std::move(reason), .automatic = true};
}

/// Puts a card that this process has open first, and then the less loaded before the more.
void rank_cards(std::vector<DeviceInfo>& cards) {
  if (cards.size() < 2) return;
  std::vector<std::pair<int, DeviceInfo>> ranked;
  for (DeviceInfo& card : cards) {
    const int index = card.device.index();
    const GpuLoad load = gpu_platform().load_of(index).value_or(GpuLoad{});
    const std::uint64_t taken = load.total_bytes - load.free_bytes;
    const auto full = static_cast<int>(100 * taken / std::max<std::uint64_t>(load.total_bytes, 1));
    // In steps of ten points, so that idle cards tie and keep CUDA's order, the fastest first.
    ranked.emplace_back(gpu_platform().is_open(index) ? -1 : (load.busy_percent + full) / 10,
                        std::move(card));
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<int, DeviceInfo>::first);
  for (std::size_t i = 0; i < cards.size(); ++i) cards[i] = std::move(ranked[i].second);
}

/// Why the ranks on this machine cannot have a GPU each. Empty if they can.
std::string shortage_in(const DeviceList& list) {
  if (list.usable.empty()) return list.gpu_problem;
  if (std::ssize(list.usable) >= ranks().machine.size) return "";
  return fmt::format("the {} ranks on this machine need a GPU each, and it has {}",
                     ranks().machine.size, list.usable.size());
}

/// The cards are dealt out without a word between the ranks, so their load cannot count.
Placement on_gpu_of_rank() {
  DeviceList list = gpu_platform().list();
  list.gpu_problem = shortage_in(list);
  if (list.gpu_problem.empty())
    return open(list.usable[ranks().machine.rank].device, "each rank has a GPU");
  list.usable.clear();
  return place_automatically(list);
}

Placement on_named(std::string_view name, std::string reason) {
  const bool every = name == "gpu:all";
  if (!every && (name != "gpu" || !has_other_ranks()))
    return open(parse_request(name), std::move(reason));
  const DeviceList list = gpu_platform().list();
  // A scheduler may show each rank only its own card.
  const bool is_dealt = list.usable.size() == 1 && gpu_platform().is_restricted();
  if (const std::string shortage = shortage_in(list); !shortage.empty() && !is_dealt)
    throw DeviceError(shortage);
  Placement placement =
      open(list.usable[is_dealt ? 0 : ranks().machine.rank].device, std::move(reason));
  placement.every_gpu = every && !has_other_ranks();
  if (placement.every_gpu && list.usable.size() > 1)
    placement.reason += fmt::format(", with {} more", list.usable.size() - 1);
  return placement;
}

/// Throws OutOfMemory if the open card clearly cannot hold the job. A close case is left to the
/// run.
void require_room(const Workload& work, Device card) {
  const std::uint64_t free = backend_for(card).free_bytes();
  // The exact need takes another run of the compiler's passes.
  if (2 * estimated_memory(work) <= static_cast<double>(free)) return;
  const std::uint64_t needed = least_memory(*work.step, card);
  if (needed <= free) return;
  throw OutOfMemory(fmt::format("the job needs at least {}, and {} has {} free",
                                describe_bytes(needed), to_string(card), describe_bytes(free)),
                    OutOfMemory::kGpu);
}

/// Opens the best card that will open, and else falls back to the CPU. `why` a GPU is wanted. With
/// a `job`, the card must also be large enough for it, and fast enough to beat the CPU.
Placement on_best_gpu(std::string why, const JobEstimate* job = nullptr) {
  if (has_other_ranks()) return on_gpu_of_rank();
  static std::mutex mutex;  // A second caller is to find the first one's card open.
  const std::lock_guard lock(mutex);
  DeviceList list = gpu_platform().list();
  rank_cards(list.usable);
  Placement placement = place_automatically(list);
  while (placement.device.is_gpu()) {
    const std::string name = list.usable.front().name;
    list.usable.erase(list.usable.begin());
    try {
      if (job != nullptr) {
        const Choice choice = job->choose(gpu_platform().speed_of(placement.device.index()));
        if (!choice.gpu && !list.usable.empty()) {
          placement = place_automatically(list);
          continue;
        }
        if (!choice.gpu) return chosen_cpu(fmt::format("{} is too slow: {}", name, choice.reason));
        why = choice.reason;
      }
      open_device(placement.device);
      if (job != nullptr) require_room(job->work(), placement.device);
      if (!why.empty()) placement.reason = fmt::format("{}: {}", name, why);
      break;
    } catch (const OutOfMemory& shortage) {
      placement = place_automatically(list);
      if (!placement.device.is_gpu())
        placement = {Device::cpu(),
                     name + " is too small or too full",
                     {verify::Fallback::finding_of(shortage, "the job")}};
    } catch (const DeviceError& error) {
      list.gpu_problem = error.what();
      placement = place_automatically(list);
    }
  }
  placement.automatic = true;
  return placement;
}

}  // namespace

std::string to_string(const Placement& placement) {
  std::string line = fmt::format("Device: {} ({})", to_string(placement.device), placement.reason);
  if (!has_other_ranks()) return line;
  return fmt::format("{}, in each of {} ranks with {} thread{}", line, ranks().world.size,
                     thread_count(), thread_count() == 1 ? "" : "s");
}

bool is_automatic(std::string_view request) {
  return request == "auto" || (request.empty() && !device_from_environment());
}

bool gpu_may_exist() {
  static const bool found = gpu_platform().may_have_gpu();
  return found;
}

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
            .fix = "run `surefit doctor` for a remedy, or ask for the device \"cpu\" to silence "
                   "this warning"}}};
}

Placement place(std::string_view request) {
  if (is_automatic(request)) return on_best_gpu("");
  if (!request.empty()) return on_named(request, "as requested");
  const char* name = std::getenv("SUREFIT_DEVICE");
  return on_named(name != nullptr ? name : "cpu", "set by SUREFIT_DEVICE");
}

Placement place(std::string_view request, const std::function<Workload()>& describe) {
  if (!is_automatic(request)) return place(request);
  if (!gpu_may_exist()) return chosen_cpu("no GPU was found");
  if (has_other_ranks()) return on_gpu_of_rank();
  const Workload work = describe();
  const bool is_open = !opened_ahead.exchange(false) && gpu_platform().any_is_open();
  const JobEstimate job(work, is_open);
  // A job that the best of cards would not speed up leaves the driver alone.
  const Choice choice = job.choose();
  if (!choice.gpu) return chosen_cpu(choice.reason);
  Placement placement = on_best_gpu(choice.reason, &job);
  if (placement.device.is_gpu()) remember_compiled(work);
  return placement;
}

Placement place_again(std::string_view request, Device before) {
  if (!is_automatic(request)) return place(request);
  const std::string why = "the run began there";
  return before.is_gpu() ? on_best_gpu(why) : chosen_cpu(why);
}

std::future<void> open_gpu_ahead() {
  opened_ahead = !gpu_platform().any_is_open();
  return std::async(std::launch::async, [] { on_best_gpu(""); });
}

}  // namespace surefit
