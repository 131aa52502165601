#include "verify/verification_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "compiler/schedule/regions.h"
#include "compiler/spmd/collectives.h"
#include "core/errors.h"
#include "core/refusal.h"
#include "core/tensor_impl.h"
#include "runtime/faults.h"
#include "verify/samples.h"

namespace surefit::verify {
namespace {

/// Such as `matmul in Dense "head" (fused with the optimizer "adam")`.
std::string name_of(const Kernel& kernel) {
  if (kernel.members.empty()) return "the copy of a variable";
  const Kernel::Member& first = kernel.members.front();
  std::vector<std::string> others;
  for (const Kernel::Member& member : kernel.members) {
    if (member.site == first.site || member.site == nullptr) continue;
    std::string site = to_string(member.site);
    if (std::ranges::find(others, site) == others.end()) others.push_back(std::move(site));
  }
  return fmt::format(
      "{} in {}{}", first.op->name, to_string(first.site),
      others.empty() ? "" : fmt::format(" (fused with {})", fmt::join(others, ", ")));
}

void compare(const Kernel& kernel, const Samples& samples, Buffers& buffers) {
  const Sample* worst = nullptr;
  double worst_share = -1;
  int wrong = 0;
  for (const Sample& sample : samples) {
    const double value = buffers.element(sample.slot, sample.position);
    if (sample.interval.allows(value)) continue;
    ++wrong;
    const double shard = std::abs(value - sample.interval.middle()) / sample.interval.radius();
    if (worst == nullptr || shard > worst_share) {
      worst = &sample;
      worst_share = shard;
    }
  }
  if (worst == nullptr) return;
  const double value = buffers.element(worst->slot, worst->position);
  fail<Mismatch>(
      "the first operation that differs is {}: {} of {} sampled values are wrong, and element {} "
      "of its {} is {:.6g} where the CPU has {:.6g}, an error of {:.2g} with {:.2g} allowed",
      name_of(kernel), wrong, samples.size(), worst->position, to_string(buffers.type(worst->slot)),
      value, worst->interval.middle(), std::abs(value - worst->interval.middle()),
      worst->interval.radius());
}

void add_variables(std::vector<int>& slots, const Stage& stage, const Schedule& schedule) {
  for (const Kernel& kernel : stage) {
    for (const int slot : kernel.writes()) {
      if (schedule.slots[slot].role == Slot::Role::State) slots.push_back(slot);
    }
  }
}

}  // namespace

double distance(const Tensor& a, const Tensor& b) {
  if (a.size() == 0 || std::memcmp(a.data(), b.data(), type_of(a).bytes()) == 0) return 0;
  const void* first = a.data();
  const void* second = b.data();
  const DType dtype = a.dtype();
  double squares = 0;
  for (std::int64_t i = a.size(); i-- > 0;) {
    const double x = element_of(first, dtype, i);
    const double y = element_of(second, dtype, i);
    if (x != y && !(std::isnan(x) && std::isnan(y))) squares += (x - y) * (x - y);
  }
  return std::isnan(squares) ? std::numeric_limits<double>::infinity() : std::sqrt(squares);
}

VerificationRun::VerificationRun(Plan& plan, const Tensors& arguments)
    : plan_(plan),
      schedule_(plan.schedule()),
      binding_(plan.bind(arguments)),
      buffers_(plan.device(), schedule_.slots, binding_.addresses) {
  // A stage alone is the same code as in the plan, so the device has it loaded already.
  Schedule part = schedule_;
  part.regions.clear();
  for (const Stage& stage : schedule_.stages) {
    add_variables(written_, stage, schedule_);
    part.stages.assign(is_collective(stage[0]) ? 0 : 1, stage);
    stages_.push_back(prepare_with_faults(backend_for(plan.device()), part));
  }
  before_ = snapshot(written_);
}

VerificationRun::~VerificationRun() {
  try {
    restore(before_);
  } catch (const DeviceError&) {
    // The device is lost, as the next call to it will say.
  }
}

bool VerificationRun::is_weight(int slot) const {
  const Slot& each = schedule_.slots[slot];
  return each.role == Slot::Role::State && is_floating(each.type.dtype) &&
         plan_.states()[each.index].changes() && plan_.states()[each.index].variable.trainable();
}

Snapshot VerificationRun::snapshot(const std::vector<int>& slots) const {
  Snapshot now;
  for (const int slot : slots) {
    now.entries.push_back(
        {slot, plan_.states()[schedule_.slots[slot].index].variable, buffers_.read(slot)});
  }
  return now;
}

void VerificationRun::restore(const Snapshot& snapshot) {
  for (const Snapshot::Entry& entry : snapshot.entries) buffers_.write(entry.slot, entry.value);
}

/// A right value left by an earlier run would hide a kernel that writes nothing.
void VerificationRun::start_over() {
  restore(before_);
  for (int slot = 0; slot < std::ssize(schedule_.slots); ++slot) {
    if (schedule_.slots[slot].role == Slot::Role::Temporary) buffers_.fill_with_zeros(slot);
  }
}

void VerificationRun::run_stage(std::size_t stage) {
  stages_[stage]->run(binding_.addresses, 1);
  buffers_.forget();
}

bool VerificationRun::check_stage(std::size_t stage, const std::vector<const Kernel*>& kernels) {
  std::vector<Samples> samples;
  samples.reserve(kernels.size());
  for (const Kernel* kernel : kernels) {
    samples.push_back(kernel->kind == Kernel::Kind::Native
                          ? sample_native(*kernel, buffers_, schedule_.tf32)
                          : sample_program(*kernel, buffers_, schedule_.tf32));
  }
  run_stage(stage);
  bool moves = false;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    compare(*kernels[i], samples[i], buffers_);
    moves = moves || std::ranges::any_of(samples[i], [&](const Sample& sample) {
              const Interval& x = sample.interval;
              return is_weight(sample.slot) && (x.is_unknown() || !x.allows(0));
            });
  }
  return moves;
}

/// A gradient that is fused with its update may show only in `weight - rate * gradient`, where a
/// small rate drowns it in rounding. From weights of zero it shows in full.
void VerificationRun::probe_updates(std::size_t stage) {
  std::vector<const Kernel*> updates;
  std::vector<int> weights;
  const auto weight = [&](int slot) { return is_weight(slot); };
  for (const Kernel& kernel : schedule_.stages[stage]) {
    const bool optimizes = std::ranges::any_of(kernel.members, [](const Kernel::Member& member) {
      return member.site != nullptr && member.site->part == Site::Part::Optimizer;
    });
    if (!optimizes && std::ranges::none_of(kernel.writes(), weight)) continue;
    updates.push_back(&kernel);
    if (kernel.op != nullptr && kernel.op->in_place && is_weight(kernel.outputs[0]))
      weights.push_back(kernel.outputs[0]);
    for (const Instruction& each : kernel.body.instructions) {
      if (each.code == Instruction::Code::Load && is_weight(each.buffer))
        weights.push_back(each.buffer);
    }
  }
  if (weights.empty()) return;
  std::vector<int> touched = weights;
  add_variables(touched, schedule_.stages[stage], schedule_);
  const Snapshot kept = snapshot(touched);
  for (const int slot : weights) buffers_.fill_with_zeros(slot);
  probed_ = true;
  moved_ = check_stage(stage, updates) || moved_;
  restore(kept);
}

/// A device repeats itself bit for bit, so the tolerance is only a courtesy to its libraries.
void VerificationRun::check_executable(std::int64_t steps, const Snapshot& expected,
                                       const char* how) {
  start_over();
  plan_.executable().run(binding_.addresses, steps);
  for (std::size_t i = 0; i < expected.entries.size(); ++i) {
    const auto& [slot, variable, value] = expected.entries[i];
    const double error = distance(buffers_.read(slot), value);
    if (error == 0) continue;
    const double change = distance(before_.entries[i].value, value);
    if (error <= change / 1000) continue;
    fail<Mismatch>(
        "each kernel is right alone, but {} leaves \"{}\" off by {:.2g}, where it changes by "
        "{:.2g}",
        how, variable.name(), error, change);
  }
}

/// One step, a stage at a time.
class VerificationRun::Course final : public RegionWalker {
 public:
  Course(VerificationRun& trial, bool checks)
      : trial_(trial), checks_left_(trial.stages_.size(), checks ? 2 : 0) {}

 private:
  // A loop's stages are checked in two iterations, since the first may have a carry of zeros.
  void run(StageRange stages, std::int64_t count) override {
    for (std::int64_t iteration = 0; iteration < count; ++iteration) {
      for (std::size_t stage = stages.begin; stage < stages.end; ++stage) {
        if (checks_left_[stage] == 0) {
          trial_.run_stage(stage);
          continue;
        }
        --checks_left_[stage];
        trial_.probe_updates(stage);
        std::vector<const Kernel*> kernels;
        for (const Kernel& kernel : trial_.schedule_.stages[stage]) kernels.push_back(&kernel);
        trial_.check_stage(stage, kernels);
      }
    }
  }

  std::int64_t read(int slot) override {
    return static_cast<std::int64_t>(trial_.buffers_.element(slot, 0));
  }

  void enter(const Region& region) override {
    if (is_aside_ && region.kind == Region::Kind::While) {
      if (read(region.selector) != 0) walk(region.blocks[0]);
      return;
    }
    if (region.kind == Region::Kind::Switch) {
      const std::int64_t taken = read(region.selector);
      for (int i = 0; i < std::ssize(region.blocks); ++i) {
        if (i != taken) check_aside(region.blocks[i]);
      }
      return walk(region.blocks.at(taken));
    }
    RegionWalker::enter(region);
  }

  /// A branch that is not taken now may be later. It writes only the outputs, which the taken one
  /// then overwrites. A loop with a condition gets one iteration there, since it need not end.
  void check_aside(const Block& branch) {
    if (branch.stages.begin == branch.stages.end || checks_left_[branch.stages.begin] < 2) return;
    synchronize(trial_.plan_.device());  // An error from before is not this branch's to drop.
    const bool was_aside = std::exchange(is_aside_, true);
    try {
      walk(branch);
      synchronize(trial_.plan_.device());
    } catch (const IndexError&) {
      trial_.buffers_.forget();  // Guarding against that may be what the branch is for.
    }
    is_aside_ = was_aside;
  }

  VerificationRun& trial_;
  std::vector<int> checks_left_;  ///< By stage.
  bool is_aside_ = false;
};

Snapshot VerificationRun::check(std::int64_t steps) {
  start_over();
  Course(*this, true).walk(schedule_);
  if (communicator_of(schedule_) != nullptr)
    return {};  // The other devices are not taking this step.
  if (!is_all_known(schedule_)) {
    // A user's kernel need not repeat itself, so the executable answers to the whole step alone.
    start_over();
    plan_.executable().run(binding_.addresses, 1);
    return snapshot(written_);
  }
  Snapshot after = snapshot(written_);
  for (std::int64_t step = 1; step < steps; ++step) Course(*this, false).walk(schedule_);
  const Snapshot last = steps > 1 ? snapshot(written_) : after;
  // A GPU launches the kernels the first time, and replays a captured graph from then on.
  check_executable(1, after, "the step as a whole");
  check_executable(steps, last, "replaying the step");
  return after;
}

}  // namespace surefit::verify
