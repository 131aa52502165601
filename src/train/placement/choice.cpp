#include "train/placement/choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "backend/cpu/cpu_backend.h"
#include "core/stopwatch.h"
#include "core/tensor_impl.h"
#include "core/terminal.h"
#include "core/thread_pool.h"
#include "ir/eager_scope.h"
#include "ops/custom_op.h"
#include "runtime/kernel_cache.h"
#include "runtime/plan.h"
#include "runtime/tiers.h"
#include "surefit/error.h"

namespace surefit {
namespace {

// The estimate of a CPU step is trusted to within this factor.
constexpr double kDoubt = 4;
// Timing is not worth its own cost for a job that is over this soon, or has so few steps.
constexpr double kNegligibleSeconds = 0.02;
constexpr double kFewestSteps = 30;
// A second model that differs only in its sizes is taken for a trial of a search, in which about
// this many share the GPU's start-up.
constexpr double kLikelyTrials = 8;

std::size_t fingerprint(const Graph& graph) {
  std::string key;
  for (const Node& node : graph.nodes) {
    key += node.op->name;
    append_key(key, node.attrs);
    for (const ValueId input : node.inputs) append_key(key, graph.type(input));
  }
  return std::hash<std::string>()(key);
}

/// What is worked out from a step's graph alone.
struct Estimate {
  std::size_t fingerprint;
  std::optional<StepCost> cost{};
};

/// A later run of the same model brings the same graph, and its passes are not run again.
Estimate estimate_for(const std::shared_ptr<const Graph>& step, bool with_cost) {
  static std::mutex mutex;
  static std::map<std::weak_ptr<const Graph>, Estimate, std::owner_less<>> known;
  const std::lock_guard lock(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.first.expired(); });
  if (!known.contains(step)) known.emplace(step, Estimate{fingerprint(*step)});
  Estimate& estimate = known.at(step);
  if (with_cost && !estimate.cost) estimate.cost = step_cost(*step, thread_count());
  return estimate;
}

std::string compiled_key(const Workload& work) {
  return fmt::format("compiled 1 {:x} {}", estimate_for(work.step, false).fingerprint,
                     work.shapes_vary);
}

const Node* without_gpu_kernel(const Graph& step) {
  const auto found = std::ranges::find_if(step.nodes, [](const Node& node) {
    if (!is_custom(*node.op)) return false;
    const OpDefinition& definition = custom_definition(node.attrs);
    return !definition.cuda_source && !definition.cuda_launch;
  });
  return found == step.nodes.end() ? nullptr : &*found;
}

/// Empty if the step cannot run on zeros.
std::optional<double> remembered_cpu_time(const Graph& step) {
  const DeviceInfo processor = cpu::describe();
  const std::string key =
      fmt::format("cpu step 1 {:x} {} {}", fingerprint(step), processor.name, processor.detail);
  if (const auto text = run_notes().find(key)) return std::strtod(text->c_str(), nullptr) * 1e-9;
  try {
    const auto nanoseconds = static_cast<std::int64_t>(time_on_cpu(step) * 1e9);
    run_notes().store(key, std::to_string(nanoseconds));
    return static_cast<double>(nanoseconds) * 1e-9;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string about(double seconds) {
  if (seconds < 1) return fmt::format("{:.2f} s", std::max(seconds, 0.01));
  return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
}

}  // namespace

double time_on_cpu(const Graph& step) {
  constexpr double kSeconds = 0.025;
  const EagerScope eager;
  Graph graph = step;
  for (State& state : graph.states)
    state.variable = Variable(transfer(state.variable.value(), Device::cpu()));
  Tensors batch;
  for (const ValueId argument : graph.arguments) {
    const TensorType& type = graph.type(argument);
    std::memset(mutable_data(batch.emplace_back(uninitialized(type))), 0, type.bytes());
  }
  Plan plan(std::move(graph), Device::cpu(), {});
  plan.run(batch);  // Starts the threads and touches the memory.
  std::vector<double> times;
  for (const Stopwatch all; times.empty() || (all.seconds() < kSeconds && times.size() < 200);) {
    const Stopwatch one;
    plan.run(batch);
    times.push_back(one.seconds());
  }
  // Threads that have just started can be slow for most of so short a trial, so the fast steps say
  // the most. Training takes longer than they do, as its batches are not in the caches.
  constexpr double kInTraining = 1.25;
  std::ranges::sort(times);
  return kInTraining * times[(times.size() - 1) / 10];
}

JobEstimate::JobEstimate(const Workload& work, bool gpu_is_open) : work_(work) {
  if (!work.step) {
    forced_ = {true, "the step's time cannot be estimated, as it is not compiled"};
  } else if (const Node* node = without_gpu_kernel(*work.step)) {
    forced_ = {false, custom_definition(node->attrs).name + " has no GPU kernel"};
  } else {
    state_ = {gpu_is_open, run_notes().find(compiled_key(work)).has_value()};
    step_ = estimate_for(work.step, true).cost.value();
    static auto& history = *new SizeHistory;
    is_trial_ = history.add(*work.step) > 0;
  }
}

Choice JobEstimate::choose(const GpuSpeed& speed) const {
  if (forced_) return *forced_;
  GpuState state = state_;
  state.speed = speed;
  JobCost cost = job_cost(work_, step_, state, thread_count());
  if (is_trial_ && cost.gpu_start / kLikelyTrials + cost.gpu_steps < cost.cpu) {
    if (cost.cpu < cost.gpu()) expect_search();
    return {true, fmt::format("about {} after a start-up that models of other widths can share, "
                              "against {} on the CPU",
                              about(cost.gpu_steps), about(cost.cpu))};
  }

  std::optional<double> timed;
  if (cost.cpu < kDoubt * cost.gpu() && cost.gpu() < kDoubt * cost.cpu &&
      cost.cpu > kNegligibleSeconds && work_.steps >= kFewestSteps) {
    timed = remembered_cpu_time(*work_.step);
    if (timed) cost.cpu = work_.steps * *timed;
  }
  if (std::getenv("SUREFIT_PRINT_PLACEMENT") != nullptr) {
    print_note(fmt::format(
        "placement: steps={:.0f} launches={} warm={:d} cpu_us={:.1f} timed_us={:.1f} "
        "gpu_us={:.1f} cpu={:.3f} gpu_start={:.3f} gpu={:.3f}",
        work_.steps, step_.launches, state.has_kernels, step_.cpu * 1e6, timed.value_or(0) * 1e6,
        step_.gpu(speed) * 1e6, cost.cpu, cost.gpu_start, cost.gpu()));
  }
  if (cost.gpu() < cost.cpu) {
    return {true, fmt::format("about {} with start-up, against {} on the CPU", about(cost.gpu()),
                              about(cost.cpu))};
  }
  return {false, fmt::format("about {}, against {} on a GPU, which needs {} to start{}",
                             about(cost.cpu), about(cost.gpu()), about(cost.gpu_start),
                             state.has_kernels ? "" : " and compile")};
}

double estimated_memory(const Workload& work) {
  return work.step ? estimate_for(work.step, true).cost.value().memory : 0;
}

bool clearly_wants_gpu(const Workload& work) {
  const int threads = thread_count();
  const JobCost cost = job_cost(work, step_cost(*work.step, threads), {}, threads);
  return cost.cpu > 2 * cost.gpu();
}

void remember_compiled(const Workload& work) {
  if (!work.step) return;
  const std::string key = compiled_key(work);
  if (!run_notes().find(key)) run_notes().store(key, "");
}

}  // namespace surefit
