#include "verify/verification_run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/schedule/regions.h"
#include "compiler/spmd/collectives.h"
#include "core/errors.h"
#include "core/refusal.h"
#include "core/tensor_impl.h"
#include "ops/scatter.h"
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

/// What the device has at each sample.
std::vector<double> values_at(const Samples& samples, Buffers& buffers) {
  std::map<int, std::vector<std::size_t>> by_slot;
  for (std::size_t i = 0; i < samples.size(); ++i) by_slot[samples[i].slot].push_back(i);
  std::vector<double> values(samples.size());
  for (const auto& [slot, members] : by_slot) {
    std::vector<std::int64_t> positions;
    for (const std::size_t i : members) positions.push_back(samples[i].position);
    std::vector<double> read;
    buffers.elements(slot, positions, read);
    for (std::size_t i = 0; i < members.size(); ++i) values[members[i]] = read[i];
  }
  return values;
}

void compare(const Kernel& kernel, const Samples& samples, Buffers& buffers) {
  const std::vector<double> values = values_at(samples, buffers);
  const Sample* worst = nullptr;
  double worst_share = -1;
  int wrong = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const Interval& interval = samples[i].interval;
    if (interval.allows(values[i])) continue;
    ++wrong;
    const double share = std::abs(values[i] - interval.middle()) / interval.radius();
    if (worst == nullptr || share > worst_share) {
      worst = &samples[i];
      worst_share = share;
    }
  }
  if (worst == nullptr) return;
  const double value = values[worst - samples.data()];
  fail<Mismatch>(
      "the first operation that differs is {}: {} of {} sampled values are wrong, and element {} "
      "of its {} is {:.6g} where the CPU has {:.6g}, an error of {:.2g} with {:.2g} allowed",
      name_of(kernel), wrong, samples.size(), worst->position, to_string(buffers.type(worst->slot)),
      value, worst->interval.middle(), std::abs(value - worst->interval.middle()),
      worst->interval.radius());
}

/// The slots of the variables that a stage writes.
std::set<int> variables_written(const Stage& stage, const Schedule& schedule) {
  std::set<int> slots;
  for (const Kernel& kernel : stage) {
    Kernel::visit_writes(kernel, [&](int slot) {
      if (schedule.slots[slot].role == Slot::Role::State) slots.insert(slot);
    });
  }
  return slots;
}

/// An argument that is only gathered from may have fewer rows than the plan was told.
std::vector<Slot> slots_with(const Schedule& schedule, const Tensors& arguments) {
  std::vector<Slot> slots = schedule.slots;
  for (Slot& slot : slots) {
    if (slot.role == Slot::Role::Argument) slot.type = type_of(arguments[slot.index]);
  }
  return slots;
}

/// A stage that runs alone must leave all of its results.
Plan::Binding with_locals(const Plan& plan, const Tensors& arguments) {
  Plan::Binding binding = plan.bind(arguments);
  for (std::size_t id = 0; id < binding.buffers.size(); ++id) {
    const Slot& slot = plan.schedule().slots[id];
    if (slot.role != Slot::Role::Local) continue;
    binding.buffers[id] = memory_of(plan.device()).allocate(slot.type.bytes());
    binding.addresses[id] = binding.buffers[id].get();
  }
  return binding;
}

}  // namespace

Variables variables_of(const Snapshot& snapshot) {
  Variables variables;
  for (const HostCopy& copy : snapshot) variables.push_back(copy.variable());
  return variables;
}

VerificationRun::VerificationRun(Plan& plan, const Tensors& arguments)
    : plan_(plan),
      schedule_(plan.schedule()),
      binding_(with_locals(plan, arguments)),
      slots_(slots_with(schedule_, arguments)),
      buffers_(plan.device(), slots_, binding_.addresses),
      programs_(buffers_, schedule_.tf32),
      repeats_(schedule_.slots),
      digester_(plan.device()),
      entry_of_slot_(schedule_.slots.size(), -1) {
  // A stage alone is the same code as in the plan, so the device has it loaded already. Not so a
  // stage of a chain, for which generic code is quicker to get, and must give the same bits.
  Schedule part = schedule_;
  part.regions.clear();
  std::vector<int> written;
  for (const Stage& stage : schedule_.stages) {
    part.stages.assign(is_collective(stage[0]) ? 0 : 1, stage);
    part.is_generic = schedule_.is_generic || std::ranges::any_of(stage, [](const Kernel& each) {
                        return each.chain >= 0;
                      });
    stages_.push_back(prepare_with_faults(backend_for(plan.device()), part));
    for (const int slot : variables_written(stage, schedule_)) {
      if (entry_of_slot_[slot] >= 0) continue;
      entry_of_slot_[slot] = static_cast<int>(written.size());
      written.push_back(slot);
    }
  }
  backend_for(plan.device()).start_compiling();
  for (const int slot : written) digester_.prepare(buffers_.type(slot));
  for (const int slot : schedule_.results) digester_.prepare(buffers_.type(slot));
  for (const int slot : written)
    before_.emplace_back(plan.states()[schedule_.slots[slot].index].variable);
  is_changed_.resize(before_.size());
}

VerificationRun::~VerificationRun() {
  try {
    put_back();
  } catch (const DeviceError&) {
    // The device is lost, as the next call to it will say.
  }
}

bool VerificationRun::is_weight(int slot) const {
  const Slot& each = schedule_.slots[slot];
  return each.role == Slot::Role::State && is_floating(each.type.dtype) &&
         plan_.states()[each.index].changes() && plan_.states()[each.index].variable.trainable();
}

Outcome VerificationRun::outcome() {
  Outcome now;
  for (const HostCopy& copy : before_) now.push_back(digester_.of(copy.variable()));
  for (const int slot : schedule_.results)
    now.push_back(digester_.of(buffers_.type(slot), binding_.addresses[slot]));
  return now;
}

void VerificationRun::put_back() {
  for (std::size_t i = 0; i < before_.size(); ++i) {
    if (is_changed_[i]) before_[i].put_back();
    is_changed_[i] = false;
  }
}

/// A right value left by an earlier run would hide a kernel that writes nothing.
void VerificationRun::start_over() {
  put_back();
  DeviceMemory& memory = memory_of(plan_.device());
  std::vector<bool> is_zeroed(schedule_.blocks.size());
  for (std::size_t id = 0; id < schedule_.slots.size(); ++id) {
    const Slot& slot = schedule_.slots[id];
    if (slot.role == Slot::Role::Result)
      fill_with_zeros(memory, binding_.addresses[id], slot.type.bytes());
    if (slot.role != Slot::Role::Temporary || is_zeroed[slot.index]) continue;
    fill_with_zeros(memory, binding_.buffers[id].get(), schedule_.blocks[slot.index]);
    is_zeroed[slot.index] = true;
  }
  buffers_.forget();
}

void VerificationRun::run_stage(std::size_t stage) {
  for (const int slot : variables_written(schedule_.stages[stage], schedule_))
    is_changed_[entry_of_slot_[slot]] = true;
  buffers_.forget();
  stages_[stage]->run(binding_.addresses, 1);
}

void VerificationRun::run_executable(std::int64_t steps) {
  start_over();
  is_changed_.assign(before_.size(), true);
  plan_.executable().run(binding_.addresses, steps);
}

bool VerificationRun::check_stage(std::size_t stage, const Kernels& kernels) {
  std::vector<Samples> samples;
  samples.reserve(kernels.size());
  // A stage may hold many equal kernels, which are judged together. So all but the first of them
  // count as repeats already: if that one fails, so does the stage.
  for (const Kernel* kernel : kernels) {
    const Coverage coverage = repeats_.coverage_of(*kernel);
    samples.push_back(kernel->kind == Kernel::Kind::Native
                          ? sample_native(*kernel, buffers_, schedule_.tf32, coverage)
                          : programs_.sample(*kernel, coverage));
    repeats_.note(*kernel, samples.back());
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
void VerificationRun::probe_updates(std::size_t stage, const Kernels& kernels) {
  Kernels updates;
  std::set<int> weights;
  const auto weight = [&](int slot) { return is_weight(slot); };
  for (const Kernel* candidate : kernels) {
    const Kernel& kernel = *candidate;
    const bool optimizes = std::ranges::any_of(kernel.members, [](const Kernel::Member& member) {
      return member.site != nullptr && member.site->part == Site::Part::Optimizer;
    });
    if (!optimizes && std::ranges::none_of(kernel.writes(), weight)) continue;
    updates.push_back(&kernel);
    if (kernel.op == &kScatter && is_weight(kernel.outputs[0])) weights.insert(kernel.outputs[0]);
    for (const Instruction& each : kernel.body.instructions) {
      if (each.code == Instruction::Code::Load && is_weight(each.buffer))
        weights.insert(each.buffer);
    }
  }
  if (weights.empty()) return;
  // Most variables are written once in a step, so `before_` still has their values.
  std::set<int> touched = variables_written(schedule_.stages[stage], schedule_);
  std::erase_if(weights, [&](int slot) { return entry_of_slot_[slot] < 0; });
  touched.insert(weights.begin(), weights.end());
  std::vector<int> unchanged;
  Snapshot changed;
  for (const int slot : touched) {
    const int entry = entry_of_slot_[slot];
    if (is_changed_[entry]) {
      changed.emplace_back(before_[entry].variable());
    } else {
      unchanged.push_back(entry);
    }
    is_changed_[entry] = true;
  }
  for (const int slot : weights) {
    fill_with_zeros(memory_of(plan_.device()), binding_.addresses[slot],
                    buffers_.type(slot).bytes());
  }
  buffers_.forget();
  probed_ = true;
  moved_ = check_stage(stage, updates) || moved_;
  for (const HostCopy& copy : changed) copy.put_back();
  for (const int entry : unchanged) {
    before_[entry].put_back();
    is_changed_[entry] = false;
  }
  buffers_.forget();
}

/// A device repeats itself bit for bit, so the tolerance is only a courtesy to its libraries.
void VerificationRun::check_executable(std::int64_t steps, const Outcome& expected,
                                       const char* how) {
  run_executable(steps);
  const Outcome actual = outcome();
  Digester on_host(Device::cpu());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double error = distance(actual[i], expected[i]);
    if (error == 0) continue;
    const bool is_variable = i < before_.size();
    const double change =
        is_variable ? distance(on_host.of(before_[i].value()), expected[i]) : norm(expected[i]);
    if (error <= change / 1000) continue;
    fail<Mismatch>("each kernel is right alone, but {} leaves {} off by {:.2g}, where {} {:.2g}",
                   how, name_in_outcome(variables_of(before_), i), error,
                   is_variable ? "it changes by" : "its size is", change);
  }
}

/// One step, a stage at a time.
class VerificationRun::Course final : public RegionWalker {
 public:
  /// Without a filter, it only runs the stages.
  explicit Course(VerificationRun& trial, KernelFilter needs_sampling = {})
      : trial_(trial),
        needs_sampling_(std::move(needs_sampling)),
        checks_left_(trial.stages_.size(), needs_sampling_ ? 2 : 0) {}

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
        Kernels kernels;
        for (std::size_t i = 0; i < trial_.schedule_.stages[stage].size(); ++i) {
          if (needs_sampling_(stage, i)) kernels.push_back(&trial_.schedule_.stages[stage][i]);
        }
        trial_.probe_updates(stage, kernels);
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
  KernelFilter needs_sampling_;
  std::vector<int> checks_left_;  ///< By stage.
  bool is_aside_ = false;
};

Outcome VerificationRun::check(std::int64_t steps, const KernelFilter& needs_sampling) {
  start_over();
  const KernelFilter all = [](std::size_t, std::size_t) { return true; };
  Course(*this, needs_sampling ? needs_sampling : all).walk(schedule_);
  if (communicator_of(schedule_) != nullptr)
    return {};  // The other devices are not taking this step.
  if (!is_all_known(schedule_)) {
    // A user's kernel need not repeat itself, so the executable answers to the whole step alone.
    run_executable(1);
    return outcome();
  }
  Outcome after = outcome();
  for (std::int64_t step = 1; step < steps; ++step) Course(*this).walk(schedule_);
  const Outcome last = steps > 1 ? outcome() : after;
  // A GPU launches the kernels the first time, and replays a captured graph from then on.
  check_executable(1, after, "the step as a whole");
  check_executable(steps, last, "replaying the step");
  return after;
}

}  // namespace surefit::verify
