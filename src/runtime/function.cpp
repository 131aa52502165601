#include <fmt/core.h>

#include <mutex>
#include <utility>

#include "compiler/pipeline.h"
#include "core/errors.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "runtime/plan_cache.h"

namespace surefit {
namespace {

using Signature = std::vector<std::pair<TensorType, Device>>;

Signature signature_of(const Tensors& arguments) {
  Signature signature;
  for (const Tensor& argument : arguments) {
    require_elements("compiled function", argument);
    signature.emplace_back(type_of(argument), argument.device());
  }
  return signature;
}

std::string key_of(const Signature& signature) {
  std::string key;
  for (const auto& [type, device] : signature) {
    append_key(key, type);
    append_key(key, device.is_gpu() ? device.index() : -1);
  }
  return key;
}

std::string difference(const Signature& before, const Signature& now) {
  if (before.size() != now.size())
    return fmt::format("there were {} arguments, now there are {}", before.size(), now.size());
  const auto describe = [](const auto& entry) {
    return to_string(entry.first) + " on " + to_string(entry.second);
  };
  for (std::size_t i = 0; i < now.size(); ++i) {
    if (before[i] != now[i])
      return fmt::format("argument {} was {}, now it is {}", i, describe(before[i]),
                         describe(now[i]));
  }
  return "";
}

Graph trace_for(const TensorFunction& function, const Signature& signature) {
  Types types;
  for (const auto& entry : signature) types.push_back(entry.first);
  return trace(function, types);
}

}  // namespace

struct CompiledFunction::State {
  TensorFunction function;
  CompileOptions options;
  std::mutex mutex{};
  PlanCache plans{32};
  Signature previous{};
  std::int64_t traces = 0;
  std::string retrace_reason{};
};

Tensors CompiledFunction::operator()(const Tensors& arguments) const {
  State& state = *state_;
  if (dispatch().tracer != nullptr || !dispatch().recorders.empty())
    return state.function(arguments);

  Signature signature = signature_of(arguments);
  const std::string key = key_of(signature);
  const std::lock_guard lock(state.mutex);
  std::shared_ptr<Plan> plan = state.plans.find(key);
  if (plan == nullptr) {
    Graph graph = trace_for(state.function, signature);
    const Device device = choose_device(graph, arguments, state.options);
    plan = std::make_shared<Plan>(std::move(graph), device, state.options);
    state.plans.insert(key, plan);
    if (state.traces++ > 0) state.retrace_reason = difference(state.previous, signature);
  }
  state.previous = std::move(signature);
  return plan->run(arguments);
}

std::string CompiledFunction::explain(const Tensors& arguments) const {
  const std::lock_guard lock(state_->mutex);
  Graph graph = trace_for(state_->function, signature_of(arguments));
  const Device device = choose_device(graph, arguments, state_->options);
  std::string listing;
  run_passes(graph, backend_for(device).target(), state_->options, &listing);
  return listing;
}

std::int64_t CompiledFunction::trace_count() const {
  const std::lock_guard lock(state_->mutex);
  return state_->traces;
}

std::string CompiledFunction::retrace_reason() const {
  const std::lock_guard lock(state_->mutex);
  return state_->retrace_reason;
}

CompiledFunction compile(std::function<Tensors(const Tensors&)> function, CompileOptions options) {
  if (!function) fail("compile: the function is empty");
  check_passes(options);
  CompiledFunction result;
  result.state_ = std::make_shared<CompiledFunction::State>();
  result.state_->function = std::move(function);
  result.state_->options = std::move(options);
  return result;
}

}  // namespace surefit
