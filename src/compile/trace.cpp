#include "compile/trace.h"

#include <atomic>
#include <utility>

#include "ops/variable_impl.h"

namespace surefit {
namespace {

std::atomic<std::uint64_t> trace_count{0};

/// Single numbers are the same constant if they are equal; larger tensors, if they share memory.
std::string constant_key(const Tensor& tensor) {
  std::string key;
  append_key(key, type_of(tensor));
  if (tensor.size() == 1 && !tensor.device().is_gpu()) {
    key.append(static_cast<const char*>(tensor.data()), size_of(tensor.dtype()));
  } else {
    key.push_back('@');
    append_key(key, reinterpret_cast<std::intptr_t>(tensor.data()));
  }
  return key;
}

}  // namespace

Trace::Trace() : id_(++trace_count) { dispatch().tracer = this; }

ValueId Trace::add_value(const TensorType& type, Value::Origin origin, std::size_t index) {
  graph_.values.push_back({type, origin, static_cast<int>(index)});
  return static_cast<ValueId>(graph_.values.size()) - 1;
}

Tensor Trace::add_argument(const TensorType& type) {
  graph_.arguments.push_back(add_value(type, Value::Origin::Argument, graph_.arguments.size()));
  return tensor_of(graph_.arguments.back());
}

ValueId Trace::value_of(const Tensor& tensor) {
  const TensorImpl& impl = TensorImpl::of(tensor);
  if (impl.trace == id_) return impl.value;
  require_elements("compile", tensor);
  const auto [entry, is_new] = constants_.try_emplace(constant_key(tensor));
  if (is_new) {
    entry->second = add_value(impl.type, Value::Origin::Constant, graph_.constants.size());
    graph_.constants.push_back(TensorImpl::make(impl.type, impl.device, impl.buffer));
  }
  return entry->second;
}

Tensor Trace::tensor_of(ValueId value) const {
  if (graph_.values[value].origin == Value::Origin::Constant) {
    const TensorImpl& constant = TensorImpl::of(graph_.constants[graph_.values[value].index]);
    return TensorImpl::make(constant.type, constant.device, constant.buffer);
  }
  Tensor tensor = TensorImpl::make(graph_.type(value), Device::cpu(), nullptr);
  TensorImpl::of(tensor).trace = id_;
  TensorImpl::of(tensor).value = value;
  return tensor;
}

std::optional<Node> Trace::producer(const Tensor& tensor) const {
  const Node* node = is_traced(tensor) ? graph_.producer(TensorImpl::of(tensor).value) : nullptr;
  return node != nullptr ? std::optional(*node) : std::nullopt;
}

Tensors Trace::record(const OpDef& op, const Attrs& attrs, const Tensors& inputs,
                      const Types& results) {
  std::vector<ValueId> values;
  for (const Tensor& input : inputs) values.push_back(value_of(input));
  for (const TensorType& result : results) element_count(result.shape);
  Tensors outputs;
  for (const ValueId output : graph_.add_node(op, attrs, std::move(values), results))
    outputs.push_back(tensor_of(output));
  return outputs;
}

State& Trace::state_of(const Variable& variable) {
  const VariableImpl& impl = VariableImpl::of(variable);
  const auto [entry, is_new] = states_.try_emplace(&impl, graph_.states.size());
  if (is_new) {
    const ValueId before = add_value(impl.type, Value::Origin::State, graph_.states.size());
    graph_.states.push_back({variable, before, before});
  }
  return graph_.states[entry->second];
}

Tensor Trace::read(const Variable& variable) { return tensor_of(state_of(variable).after); }

void Trace::assign(const Variable& variable, const Tensor& value) {
  const ValueId after = value_of(value);
  state_of(variable).after = after;
}

Graph Trace::finish(const Tensors& results) {
  for (const Tensor& result : results) graph_.results.push_back(value_of(result));
  dispatch().tracer = nullptr;
  return std::move(graph_);
}

Graph trace(const TensorFunction& function, const Types& arguments) {
  Trace trace;
  Tensors placeholders;
  for (const TensorType& type : arguments) placeholders.push_back(trace.add_argument(type));
  return trace.finish(function(placeholders));
}

namespace {

/// `call` gives the outputs of a node.
template <class Call>
Tensors walk(const Graph& graph, const Tensors& arguments, const Call& call) {
  Tensors renamed(graph.values.size());
  const auto lookup = [&](const std::vector<ValueId>& values) {
    Tensors tensors;
    for (const ValueId id : values) {
      const Value& value = graph.values[id];
      tensors.push_back(value.origin == Value::Origin::Constant ? graph.constants[value.index]
                                                                : renamed[id]);
    }
    return tensors;
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) renamed[graph.arguments[i]] = arguments[i];
  for (const State& state : graph.states) renamed[state.before] = state.variable.value();
  for (const Node& node : graph.nodes) {
    const SiteScope site(node.site);
    const Tensors outputs = call(node, lookup(node.inputs));
    // A rule may give fewer outputs than the node has only when nothing reads the others.
    for (std::size_t i = 0; i < outputs.size(); ++i) renamed[node.outputs[i]] = outputs[i];
  }
  for (const State& state : graph.states) {
    if (state.changes()) state.variable.assign(lookup({state.after})[0]);
  }
  return lookup(graph.results);
}

}  // namespace

Tensors replay(const Graph& graph, const Tensors& arguments) {
  return walk(graph, arguments, [](const Node& node, const Tensors& inputs) {
    return invoke_all(*node.op, inputs, node.attrs);
  });
}

Graph rewrite(const Graph& graph, const Rewrite& rule) {
  Trace trace;
  Tensors arguments;
  for (const ValueId argument : graph.arguments)
    arguments.push_back(trace.add_argument(graph.type(argument)));
  return trace.finish(walk(graph, arguments, [&](const Node& node, const Tensors& inputs) {
    std::optional<Tensors> outputs = rule(trace, node, inputs);
    return outputs ? std::move(*outputs) : invoke_all(*node.op, inputs, node.attrs);
  }));
}

}  // namespace surefit
