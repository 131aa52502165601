#include "verify/verifier.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/spmd/collectives.h"
#include "core/errors.h"
#include "core/tensor_impl.h"
#include "runtime/compile_progress.h"
#include "runtime/faults.h"
#include "runtime/phase_timer.h"
#include "verify/few_rows.h"
#include "verify/samples.h"
#include "verify/verdicts.h"
#include "verify/whole_step.h"

namespace surefit::verify {
namespace {

// While no weight moves, as at the start of a warm-up, a plan is checked again after 1, 2, 4...
// more steps.
constexpr int kMostChecks = 6;

/// The data set need not be downloaded if the host still has it.
Tensor to_host(const Tensor& tensor, const UpcomingStep& next) {
  for (const auto& [copy, original] : next.originals) {
    if (tensor.size() == 0 || copy.data() != tensor.data() || original.device().is_gpu()) continue;
    return TensorImpl::make(type_of(tensor), original.device(), TensorImpl::of(original).buffer);
  }
  return transfer(tensor, Device::cpu());
}

struct Checked {
  bool has_whole_step;  ///< Whether that was checked, or else cannot be on any number of rows.
  bool was_idle;
};

/// `known` says which kernels of a generic plan have passed before, in the order of its stages.
Checked check_plan(const UpcomingStep& next, const std::vector<bool>& known) {
  const Schedule& schedule = next.plan->schedule();
  std::vector<std::size_t> first_of_stage{0};
  for (const Stage& stage : schedule.stages)
    first_of_stage.push_back(first_of_stage.back() + stage.size());
  const auto needs_sampling = [&](std::size_t stage, std::size_t kernel) {
    if (kernel == 0) {
      report_compiling(
          {"Verifying kernels", static_cast<std::int64_t>(stage), std::ssize(schedule.stages)});
    }
    return known.size() != first_of_stage.back() || !known[first_of_stage[stage] + kernel];
  };
  VerificationRun run(*next.plan, next.arguments);
  const Outcome after = run.check(std::min<std::int64_t>(next.steps, 2), needs_sampling);
  const bool has_whole_step =
      communicator_of(schedule) != nullptr ||
      check_whole_step(next.plan->traced(), next.arguments, run.before(), after,
                       [&](const Tensor& tensor) { return to_host(tensor, next); });
  return {has_whole_step, run.was_idle()};
}

}  // namespace

bool Verifier::covers(Device device) { return device.is_gpu() || faults().distrusts_cpu; }

std::int64_t Verifier::admit(const UpcomingStep& next, std::int64_t most) {
  if (next.plan == nullptr || next.plan->is_verified() || !covers(next.plan->device())) return most;
  if (!records_.contains(next.plan))
    std::erase_if(records_, [](const auto& entry) { return entry.first.expired(); });
  Record& record = records_[next.plan];
  if (!record.done && record.steps_to_next == 0) check(next, record);
  if (record.done) {
    records_.erase(next.plan);
    next.plan->mark_verified();
    return most;
  }
  const std::int64_t steps = std::min({most, next.steps, record.steps_to_next});
  record.steps_to_next -= steps;
  return steps;
}

void Verifier::check(const UpcomingStep& next, Record& record) {
  const PartScope part(Breakdown::Startup);
  const CompileScope scope;
  const std::vector<std::uint64_t> code_ids = next.plan->executable().code_ids();
  const std::vector<bool> known = have_passed(next.plan->device(), code_ids);
  const bool has_news = !next.plan->schedule().is_generic || std::ranges::count(known, false) > 0;
  // Where the kernels have all passed, only the compiler's passes are in doubt, and they do much
  // the same for each shape. So the 1st, 8th, 64th... plan is checked.
  if (record.checks == 0) ++plans_;
  const bool is_due = std::has_single_bit(plans_) && std::countr_zero(plans_) % 3 == 0;
  record.done = record.checks == 0 && !has_news && !is_due;
  if (record.done) return;
  const std::string key = verdict_key(*next.plan);
  record.done = has_passed(key);
  if (record.done) return;
  record.steps_to_next = std::int64_t{1} << record.checks;
  record.done = ++record.checks == kMostChecks;
  // An error of the steps before must come out here, since a verification run would drop it.
  synchronize(next.plan->device());
  try {
    const Checked checked = check_plan(next, known);
    if (!checked.has_whole_step && !std::exchange(has_tried_few_rows_, true))
      check_on_few_rows(next);
    if (checked.was_idle) return;
  } catch (const InputError&) {
    return;  // Such as a label out of range, which the step itself is about to report.
  } catch (Mismatch& mismatch) {
    mismatch.device = next.plan->device();
    throw;
  }
  record.done = true;
  // The key says nothing of the code of a user's kernel.
  if (!is_all_known(next.plan->schedule())) return;
  remember_pass(key);
  if (!code_ids.empty()) remember_passes(next.plan->device(), code_ids);
}

}  // namespace surefit::verify
