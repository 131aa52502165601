#include "runtime/plan.h"

#include <cstdio>
#include <cstdlib>

#include "compiler/pipeline.h"
#include "compiler/spmd/collectives.h"
#include "core/tensor_impl.h"
#include "core/terminal.h"
#include "ir/variable_impl.h"
#include "runtime/compile_progress.h"
#include "runtime/faults.h"
#include "runtime/region_runner.h"

namespace surefit {
namespace {

std::size_t estimated_bytes(const Graph& traced, const Schedule& schedule) {
  constexpr std::size_t kNodeBytes = 256, kKernelBytes = 6144;
  std::size_t bytes = kNodeBytes * traced.nodes.size();
  for (const Stage& stage : schedule.stages) bytes += kKernelBytes * stage.size();
  for (const Slot& slot : schedule.slots) {
    const bool is_own = slot.role == Slot::Role::State && slot.index >= std::ssize(traced.states);
    if (slot.role == Slot::Role::Constant || is_own) bytes += slot.type.bytes();
  }
  return bytes;
}

}  // namespace

Device choose_device(const Graph& graph, const Tensors& arguments, const CompileOptions& options) {
  if (options.device) return *options.device;
  for (const Tensor& argument : arguments) {
    if (argument.device().is_gpu()) return argument.device();
  }
  for (const State& state : graph.states) {
    if (state.variable.device().is_gpu()) return state.variable.device();
  }
  for (const Tensor& constant : graph.constants) {
    if (constant.device().is_gpu()) return constant.device();
  }
  return device_from_environment().value_or(Device::cpu());
}

Plan::Plan(Graph graph, Device device, const CompileOptions& options, const PlanOptions& how)
    : device_(device), is_kept_(how.is_kept) {
  const CompileScope scope;
  const bool wants_generic = device.is_gpu() && is_generic(how.tier, graph);
  if (is_kept_) traced_ = graph;
  // Each refusal leaves the target with fewer calls of libraries to make.
  while (device.is_gpu() && how.target == nullptr) {
    try {
      build(graph, options, how, wants_generic);
      return;
    } catch (const ScheduleRefused&) {
      result_types_.clear();
      constants_.clear();
      blocks_.clear();
      workspace_.reset();
    }
  }
  build(std::move(graph), options, how, wants_generic);
}

void Plan::build(Graph graph, const CompileOptions& options, const PlanOptions& how,
                 bool wants_generic) {
  const bool prints = is_kept_ && std::getenv("SUREFIT_PRINT_GRAPHS") != nullptr;
  std::string listing;
  schedule_ = run_passes(graph, how.target != nullptr ? *how.target : backend_for(device_).target(),
                         options, prints ? &listing : nullptr, how.repeats);
  if (prints) write_stream(stderr, escape_lines(listing));

  states_ = graph.states;
  keeps_arguments_ = device_.is_gpu() && communicator_of(schedule_) != nullptr;
  // Replicas must all capture the same graphs, so none of them may change its kernels later.
  schedule_.is_generic = wants_generic && !keeps_arguments_;
  if (faults().in_compiler) faults().in_compiler(schedule_);
  for (const ValueId result : graph.results) result_types_.push_back(graph.type(result));
  for (const Slot& slot : schedule_.slots) {
    const bool is_constant = slot.role == Slot::Role::Constant;
    constants_.push_back(is_constant
                             ? TensorImpl::of(transfer(graph.constants[slot.index], device_)).buffer
                             : nullptr);
  }
  if (is_kept_ && schedule_.blocks.size() == 1)
    workspace_ = how.workspace != nullptr ? how.workspace : std::make_shared<Workspace>();
  if (is_kept_) blocks_ = take_blocks();
  if (workspace_ != nullptr) blocks_.clear();
  prepare();
  if (!is_kept_) schedule_.stages.clear();
  generic_runs_left_ =
      is_kept_ && schedule_.is_generic ? runs_that_pay_for_specializing(schedule_) : 0;
  bytes_ = estimated_bytes(traced_, schedule_);
}

void Plan::prepare() {
  executable_ = prepare_schedule(device_, schedule_);
  backend_for(device_).start_compiling();
}

void Plan::prepare_for(std::int64_t runs) {
  if (!is_kept_ || !schedule_.is_generic || runs < generic_runs_left_ || forced_tier()) return;
  const CompileScope scope;
  const std::lock_guard lock(mutex_);
  schedule_.is_generic = false;
  is_verified_ = false;
  prepare();
}

std::vector<Buffer> Plan::take_blocks() const {
  if (workspace_ != nullptr) return {workspace_->take(device_, schedule_.blocks[0])};
  if (!blocks_.empty()) return blocks_;
  std::vector<Buffer> blocks;
  for (const std::size_t bytes : schedule_.blocks)
    blocks.push_back(memory_of(device_).allocate(bytes));
  return blocks;
}

const Tensors& Plan::kept(const Tensors& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& given = arguments[i];
    if (i == arguments_.size()) arguments_.push_back(uninitialized(type_of(given), device_));
    copy_bytes(device_, mutable_data(arguments_[i]), given.device(), given.data(),
               type_of(given).bytes());
  }
  return arguments_;
}

Plan::Binding Plan::bind(const Tensors& arguments) const {
  for (const State& state : states_) {
    state.variable.move_to(device_);
    if (state.changes()) VariableImpl::of(state.variable).snapshot.reset();
  }
  const std::vector<Buffer> blocks = take_blocks();
  std::vector<Buffer> buffers = constants_;
  std::vector<void*> addresses(schedule_.slots.size());
  for (std::size_t id = 0; id < addresses.size(); ++id) {
    const Slot& slot = schedule_.slots[id];
    switch (slot.role) {
      case Slot::Role::Argument:
        buffers[id] = TensorImpl::of(transfer(arguments[slot.index], device_)).buffer;
        break;
      case Slot::Role::State:
        buffers[id] = VariableImpl::of(states_[slot.index].variable).storage;
        break;
      case Slot::Role::Result: buffers[id] = memory_of(device_).allocate(slot.type.bytes()); break;
      case Slot::Role::Temporary: buffers[id] = blocks[slot.index]; break;
      case Slot::Role::Constant:
      case Slot::Role::Local: break;
    }
    addresses[id] = static_cast<std::byte*>(buffers[id].get()) + slot.offset;
  }
  return {std::move(buffers), std::move(addresses)};
}

Tensors Plan::run(const Tensors& arguments, std::int64_t count) {
  const std::lock_guard lock(mutex_);
  const auto [buffers, addresses] = bind(keeps_arguments_ ? kept(arguments) : arguments);
  executable_->load();
  for (const State& state : states_) {
    if (state.changes()) ++VariableImpl::of(state.variable).version;
  }
  executable_->run(addresses, count);
  generic_runs_left_ -= count;

  Tensors results;
  for (std::size_t i = 0; i < schedule_.results.size(); ++i) {
    results.push_back(TensorImpl::make(result_types_[i], device_, buffers[schedule_.results[i]]));
  }
  return results;
}

}  // namespace surefit
