#include "train/placement/cost_model.h"

#include <algorithm>
#include <cmath>

#include "compiler/pipeline.h"
#include "compiler/schedule/regions.h"
#include "fused/recurrent_kernels.h"
#include "ops/convolution.h"
#include "ops/scatter.h"
#include "ops/winograd.h"
#include "runtime/backend.h"

namespace surefit {
namespace {

// Seconds, and rates for each second. benchmarks/placement.py prints what they predict beside the
// truth.
constexpr double kCoreFlops = 60e9;
constexpr double kWinogradGain = 1.7;
constexpr double kCoreInstructions = 8e9;
constexpr double kCoreKernel = 0.4e-6;
constexpr double kHandOver = 4e-6;

constexpr double kLaunch = 1.5e-6;
constexpr double kInstructionsForAFlop = 0.06;  // Of the card's peak.
constexpr double kCyclesOfATimeStepOnChip = 1200;
constexpr double kTimeStepByLibrary = 8e-6;
constexpr double kWait = 60e-6;
constexpr double kStreamedStep = 10e-6;
constexpr double kCopiedBytes = 8e9;

constexpr double kOpening = 0.4;
constexpr double kLoadingBlas = 0.25;
constexpr double kLoadingDnn = 0.5;
constexpr double kLoadingKernel = 1e-3;
constexpr double kFirstCompile = 0.2;    // NVRTC's own start, and the small plans around a step.
constexpr double kCompilingPlan = 0.25;  // Its slowest kernel: they are compiled side by side.
constexpr double kCompilingKernel = 0.15;

// Where shapes vary.
constexpr double kPlansForManyShapes = 3;
constexpr double kLikelyShapes = 100;
constexpr double kWritingKernels = 1e-4;   // For each stage of each shape.
constexpr double kGenericLaunches = 5e-6;  // Those of a stage, beyond its one specialized launch.

KernelWork work_of(const Kernel& kernel, const Schedule& schedule, const Target& card) {
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  KernelWork work;
  if (kernel.kind != Kernel::Kind::Native) {
    const GemmSize size = kernel.gemm_size();
    const double points = real(size.batch) * real(size.rows) * real(size.columns);
    for (const Instruction& instruction : kernel.body.instructions) {
      if ((instruction.axes & axis_bit(kColumn)) != 0) work.instructions += points;
    }
    if (kernel.kind == Kernel::Kind::Loop) return work;
    work.flops = 2 * points * real(size.k_size);
    work.by_library = card.uses_library(size);
  } else if (is_recurrence(kernel.op)) {
    constexpr double kCellInstructions = 12;
    const RecurrenceSize size = kernel.attrs.as<RecurrenceSize>();
    const double gates = real(size.batch * size.steps) * real(size.gates() * size.units);
    work = {.flops = 2 * gates * real(size.units),
            .instructions = kCellInstructions * gates,
            .time_steps = real(size.steps),
            .by_library = card.uses_library(*kernel.op, kernel.attrs, DType::Float32)};
  } else if (kernel.op == &kWinogradConv || kernel.op == &kDepthwiseConv) {
    const auto& c = kernel.attrs.as<Convolution>();
    work.flops = 2 * real(element_count(c.output(), 0, 3)) * real(element_count(c.kernel));
  } else if (kernel.op == &kWidenRows) {
    work.instructions = real(schedule.slots[kernel.outputs[0]].type.size());
  } else {
    // Any other native kernel passes once over its operands, but for one that it changes in place.
    for (const auto* slots : {&kernel.inputs, &kernel.outputs}) {
      for (const int slot : *slots) {
        if (kernel.op->in_place && slot == kernel.outputs[0]) continue;
        work.instructions += 4 * real(schedule.slots[slot].type.size());
      }
    }
  }
  return work;
}

/// Short work gains little from more threads.
double on_threads(double seconds, int threads) {
  return std::min(seconds, seconds / threads + std::sqrt(seconds * kHandOver));
}

/// A kernel that gathers from a large buffer moves only as much as it computes with.
double bytes_moved(const Kernel& kernel, const Schedule& schedule, const KernelWork& work) {
  double bytes = 0;
  for (const std::vector<int>& buffers : {kernel.reads(), kernel.writes()}) {
    for (const int buffer : buffers)
      bytes += static_cast<double>(schedule.slots[buffer].type.bytes());
  }
  return std::min(bytes, sizeof(float) * (work.instructions + work.flops));
}

}  // namespace

double StepCost::gpu(const GpuSpeed& speed) const {
  double seconds = launches_run * kLaunch;
  for (const KernelWork& work : kernels) {
    const double gemm = speed.flops * (work.by_library ? speed.library_gemm : speed.generated_gemm);
    const double computing =
        work.flops / gemm + work.instructions / (speed.flops * kInstructionsForAFlop);
    const double time_step =
        work.by_library ? kTimeStepByLibrary : kCyclesOfATimeStepOnChip / speed.clock;
    seconds += std::max(computing, work.bytes / speed.bytes) + work.time_steps * time_step;
  }
  return seconds;
}

StepCost step_cost(const Graph& step, int threads) {
  const Target& card = gpu_platform().typical_target();
  Graph graph = step;
  const Schedule schedule =
      run_passes(graph, backend_for(Device::cpu()).target(), {.disabled_passes = {"chain-rows"}});
  StepCost cost{.launches = static_cast<int>(schedule.stages.size())};
  bool uses_blas = false;
  const std::vector<double> runs = runs_by_stage(schedule);
  for (std::size_t stage = 0; stage < runs.size(); ++stage) {
    double on_one_core = 0;
    for (const Kernel& kernel : schedule.stages[stage]) {
      const KernelWork work = work_of(kernel, schedule, card);
      const double rate = kCoreFlops * (kernel.op == &kWinogradConv ? kWinogradGain : 1);
      on_one_core += kCoreKernel + work.flops / rate + work.instructions / kCoreInstructions;
      const double times = runs[stage];
      cost.kernels.push_back({times * work.flops, times * work.instructions,
                              times * bytes_moved(kernel, schedule, work), times * work.time_steps,
                              work.by_library});
      uses_blas = uses_blas || work.by_library;
    }
    cost.cpu += runs[stage] * on_threads(on_one_core, threads);
    cost.launches_run += runs[stage];
  }
  for (const std::size_t bytes : schedule.blocks) cost.memory += static_cast<double>(bytes);
  for (const State& state : step.states)
    cost.memory += static_cast<double>(step.type(state.before).bytes());
  const bool uses_dnn = std::ranges::any_of(step.nodes, [&](const Node& node) {
    if (node.op != &kConv) return false;
    const auto& c = node.attrs.as<Convolution>();
    return !has_one_tap(c) && !fits_depthwise_kernel(c) &&
           card.uses_library(*node.op, node.attrs, DType::Float32);
  });
  cost.libraries = (uses_blas ? kLoadingBlas : 0) + (uses_dnn ? kLoadingDnn : 0);
  return cost;
}

JobCost job_cost(const Workload& work, const StepCost& step, const GpuState& gpu, int threads) {
  // All further shapes share one set of generic kernels, in a few forms.
  const double plans = 1 + work.more_plans + (work.shapes_vary ? kPlansForManyShapes : 0);
  JobCost cost{.cpu = work.steps * step.cpu};
  cost.gpu_start = work.resident_bytes / kCopiedBytes + plans * step.launches * kLoadingKernel;
  if (!gpu.is_open) cost.gpu_start += kOpening + step.libraries;
  if (!gpu.has_kernels) {
    cost.gpu_start +=
        kFirstCompile + plans * (kCompilingPlan + step.launches * kCompilingKernel / threads);
  }
  double pace = step.gpu(gpu.speed);
  if (work.streamed) {
    double bytes = 0;
    for (const ValueId argument : work.step->arguments)
      bytes += static_cast<double>(work.step->type(argument).bytes());
    pace = std::max(pace, kStreamedStep + bytes / kCopiedBytes);
  }
  if (work.shapes_vary) {
    pace += step.launches * kGenericLaunches;
    cost.gpu_start += std::min(work.steps, kLikelyShapes) * step.launches * kWritingKernels;
  }
  cost.gpu_steps = work.steps * pace + work.waits * kWait;
  return cost;
}

}  // namespace surefit
