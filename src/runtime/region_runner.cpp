#include "runtime/region_runner.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "compiler/deferral.h"
#include "compiler/schedule/regions.h"
#include "runtime/faults.h"

namespace surefit {
namespace {

class RegionRunner final : public Executable, private RegionWalker {
 public:
  RegionRunner(Device device, const Schedule& schedule) : device_(device), outline_(schedule) {
    std::set<std::size_t> cuts{0, schedule.stages.size()};
    for_each_region(schedule.regions, [&](const Region& region) {
      for (const Block& block : region.blocks) cuts.insert({block.stages.begin, block.stages.end});
    });
    Schedule part = schedule;
    part.regions.clear();
    for (auto end = std::next(cuts.begin()); end != cuts.end(); ++end) {
      const std::size_t begin = *std::prev(end);
      part.stages.assign(schedule.stages.begin() + static_cast<std::ptrdiff_t>(begin),
                         schedule.stages.begin() + static_cast<std::ptrdiff_t>(*end));
      parts_[begin] = prepare_with_faults(backend_for(device), part);
    }
    for (Stage& stage : outline_.stages) stage.clear();
  }

  void load() override {
    for (const auto& [begin, part] : parts_) part->load();
  }

  void run(std::span<void* const> addresses, std::int64_t count) override {
    addresses_ = addresses;
    for (std::int64_t i = 0; i < count; ++i) walk(outline_);
  }

  std::vector<std::uint64_t> code_ids() const override {
    std::vector<std::uint64_t> ids;
    for (const auto& [begin, part] : parts_)
      std::ranges::copy(part->code_ids(), std::back_inserter(ids));
    return ids;
  }

 private:
  void run(StageRange stages, std::int64_t count) override {
    parts_.at(stages.begin)->run(addresses_, count);
  }

  std::int64_t read(int slot) override {
    std::int32_t index = 0;
    std::uint8_t condition = 0;
    const DType dtype = outline_.slots[slot].type.dtype;
    copy_bytes(Device::cpu(), dtype == DType::Bool ? static_cast<void*>(&condition) : &index,
               device_, addresses_[slot], size_of(dtype));
    return index + condition;
  }

  Device device_;
  Schedule outline_;                                          ///< Without its kernels.
  std::map<std::size_t, std::unique_ptr<Executable>> parts_;  ///< By their first stages.
  std::span<void* const> addresses_;
};

/// Runs a schedule with closing stages. However a call ends, they come last.
class ClosingRunner final : public Executable {
 public:
  ClosingRunner(Device device, Schedule schedule) {
    const auto closing = schedule.stages.end() -
                         static_cast<std::ptrdiff_t>(std::exchange(schedule.closing_stages, 0));
    std::vector<Stage> last(closing, schedule.stages.end());
    schedule.stages.erase(closing, schedule.stages.end());
    step_ = prepare_schedule(device, schedule);
    schedule.stages = std::move(last);
    schedule.regions.clear();
    closing_ = prepare_schedule(device, schedule);
  }

  void load() override {
    step_->load();
    closing_->load();
  }

  void run(std::span<void* const> addresses, std::int64_t count) override {
    load();
    for (; count > 0; count -= kMostDeferredSteps) {
      try {
        step_->run(addresses, std::min(count, kMostDeferredSteps));
      } catch (...) {
        closing_->run(addresses, 1);
        throw;
      }
      closing_->run(addresses, 1);
    }
  }

  std::vector<std::uint64_t> code_ids() const override {
    std::vector<std::uint64_t> ids = step_->code_ids();
    std::ranges::copy(closing_->code_ids(), std::back_inserter(ids));
    return ids;
  }

 private:
  std::unique_ptr<Executable> step_, closing_;
};

}  // namespace

std::unique_ptr<Executable> prepare_schedule(Device device, const Schedule& schedule) {
  if (schedule.closing_stages > 0) return std::make_unique<ClosingRunner>(device, schedule);
  if (schedule.regions.empty()) return prepare_with_faults(backend_for(device), schedule);
  return std::make_unique<RegionRunner>(device, schedule);
}

}  // namespace surefit
