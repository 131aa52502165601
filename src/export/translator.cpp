#include "export/translator.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "compiler/passes/passes.h"
#include "core/dtypes.h"
#include "export/rules.h"
#include "fused/recurrent_kernels.h"
#include "ops/records.h"
#include "ops/whole.h"
#include "surefit/ops.h"

namespace surefit::exporting {
namespace {

bool are_equal(const Tensor& a, const Tensor& b) {
  return type_of(a) == type_of(b) && (a.size() == 0 || a.data() == b.data() ||
                                      std::memcmp(a.data(), b.data(), type_of(a).bytes()) == 0);
}

std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++readers[input];
  }
  for (const ValueId result : graph.results) ++readers[result];
  return readers;
}

/// `pick(i)` for the number of each trace.
template <class Pick>
std::vector<ValueId> ids_in(const Graphs& graphs, const Pick& pick) {
  std::vector<ValueId> ids(graphs.size());
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = pick(i);
  return ids;
}

Rule rule_for(const OpDef& op) {
  if (&op == &kRecurrence) return translate_recurrence;
  for (const auto find : {layout_rule, network_rule, elementwise_rule, control_rule}) {
    if (const Rule rule = find(op)) return rule;
  }
  return nullptr;
}

}  // namespace

DType exported_dtype(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

std::optional<double> Operand::fill() const {
  if (constant.defined() && constant.size() == 1) return constant.item<double>();
  return is(kBroadcast) || is(kReshape) ? inputs[0]->fill() : std::nullopt;
}

std::int64_t axis_among_channels_first(std::int64_t axis, std::int64_t rank) {
  return axis == 0 ? 0 : axis == rank - 1 ? 1 : axis + 1;
}

Ints to_channels_first(std::int64_t rank) {
  Ints order(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis)
    order[axis_among_channels_first(axis, rank)] = axis;
  return order;
}

Ints from_channels_first(std::int64_t rank) {
  Ints order(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis)
    order[axis] = axis_among_channels_first(axis, rank);
  return order;
}

Sizes shape_in_traces(const Graphs& graphs, const std::vector<ValueId>& ids) {
  Sizes shape(graphs[0]->type(ids[0]).shape.size());
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis].push_back(graphs[i]->type(ids[i]).shape.at(axis));
  }
  return shape;
}

Port port_of(const Name& name, const Operand& x) {
  Port port{name, x.dtype};
  for (const Size& size : x.shape)
    port.shape.push_back(fixed(size) ? Port::Dimension(size[0]) : Port::Dimension(""));
  return port;
}

Operand* Translator::named(const Name& name, Sizes shape, DType dtype) {
  Operand& x = operands_.emplace_back(Operand{std::move(shape), dtype});
  x.plain = name;
  learn_shape(x);
  return &x;
}

void Translator::learn_shape(const Operand& x) {
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!x.plain.empty()) {
      sizes_.learn(x.shape[axis], x.plain, axis);
    } else if (!x.channels_first.empty()) {
      sizes_.learn(x.shape[axis], x.channels_first, axis_among_channels_first(axis, x.rank()));
    }
  }
}

Name Translator::plain(Operand* x) {
  if (!x->plain.empty()) return x->plain;
  if (x->constant.defined()) return x->plain = onnx.constant(cast(x->constant, x->dtype));
  return x->plain =
             onnx.add("Transpose", {x->channels_first}, {{"perm", from_channels_first(x->rank())}});
}

Name Translator::channels_first(Operand* x, std::int64_t rank) {
  if (x->rank() == 0) return plain(x);
  if (x->rank() == rank && !x->channels_first.empty()) return x->channels_first;
  const Ints order = to_channels_first(rank);
  if (x->constant.defined()) {
    Shape shape = x->constant.shape();
    shape.insert(shape.begin(), rank - x->rank(), 1);
    return onnx.constant(transpose(reshape(cast(x->constant, x->dtype), shape),
                                   std::vector<int>(order.begin(), order.end())));
  }
  if (x->rank() == rank)
    return x->channels_first = onnx.add("Transpose", {plain(x)}, {{"perm", order}});
  Ints added(rank - x->rank());
  std::iota(added.begin(), added.end(), 0);
  return onnx.add("Transpose", {onnx.add("Unsqueeze", {plain(x), onnx.list(added)})},
                  {{"perm", order}});
}

Name Translator::size(const Size& size) {
  if (const std::optional<Name> name = sizes_.find(size)) return *name;
  refuse(
      "uses a number that changes with the size of an input in a way that could not be worked "
      "out; give that input a fixed size");
}

Name Translator::shape(const Sizes& sizes) {
  Ints numbers;
  for (const Size& each : sizes) {
    if (fixed(each)) numbers.push_back(each[0]);
  }
  if (numbers.size() == sizes.size()) return onnx.list(numbers);
  Names parts;
  for (const Size& each : sizes) parts.push_back(size(each));
  return parts.size() == 1 ? parts[0] : onnx.add("Concat", parts, {{"axis", std::int64_t{0}}});
}

// To Reshape, 0 means the operand's size on that axis, and -1 whatever is left.
Name Translator::reshaped(const Name& x, const Sizes& from, const Sizes& to) {
  if (from == to) return x;
  if (std::ranges::any_of(to, [](const Size& each) { return fixed(each) == 0; }))
    return onnx.add("Reshape", {x, shape(to)}, {{"allowzero", std::int64_t{1}}});
  Sizes target = to;
  for (std::size_t axis = 0; axis < std::min(from.size(), to.size()); ++axis) {
    if (!fixed(to[axis]) && to[axis] == from[axis]) std::ranges::fill(target[axis], 0);
  }
  const auto open =
      std::find_if(target.rbegin(), target.rend(), [](const Size& each) { return !fixed(each); });
  if (open != target.rend()) std::ranges::fill(*open, -1);
  return onnx.add("Reshape", {x, shape(target)});
}

std::optional<Name> Translator::power_of_a_size(const std::vector<double>& numbers) {
  return sizes_.find_power(numbers);
}

Operand* Translator::add_operand(const Graphs& graphs, const std::vector<ValueId>& ids) {
  const Value& value = graphs[0]->values[ids[0]];
  Operand& x = operands_.emplace_back(
      Operand{shape_in_traces(graphs, ids), exported_dtype(value.type.dtype)});
  if (value.origin == Value::Origin::State) {
    x.constant = graphs[0]->states[value.index].variable.value().to(Device::cpu());
  } else if (value.origin == Value::Origin::Constant) {
    Tensors values;
    for (std::size_t i = 0; i < ids.size(); ++i)
      values.push_back(graphs[i]->constants[graphs[i]->values[ids[i]].index].to(Device::cpu()));
    const auto is_first = [&](const Tensor& each) { return are_equal(each, values[0]); };
    if (std::ranges::all_of(values, is_first)) {
      x.constant = values[0];
    } else {
      translate_varying_constant(*this, values, x);
    }
  }
  return &x;
}

/// Computes now what follows from constants alone, unless that would swell the file.
bool Translator::fold(Step& step) {
  constexpr std::int64_t kSmall = 1 << 16;
  const Node& node = step.node();
  if (node.op == &kWhole || node.op->kind == OpKind::Control) return false;
  Tensors inputs;
  std::int64_t room = kSmall;
  for (const Operand* input : step.in) {
    if (!input->constant.defined()) return false;
    room += inputs.emplace_back(input->constant).size();
  }
  const auto key_of = [](const Node* each) {
    std::string key;
    append_key(key, each->attrs);
    return key;
  };
  const auto is_alike = [&](const Node* each) { return key_of(each) == key_of(&node); };
  if (!std::ranges::all_of(step.nodes, is_alike) ||
      step.graphs[0]->type(node.outputs[0]).size() > room)
    return false;
  const Tensors outputs = invoke_all(*node.op, inputs, node.attrs);
  for (std::size_t i = 0; i < outputs.size(); ++i) step.out[i]->constant = outputs[i];
  return true;
}

void Translator::run(Step& step) {
  const OpDef& op = *step.node().op;
  if (op.kind == OpKind::RandomBits || op.kind == OpKind::Permutation)
    refuse("draws random numbers outside training, which no other runtime could repeat");
  if (fold(step)) return;
  if (const Rule rule = rule_for(op)) {
    rule(*this, step);
  } else if (op.expand != nullptr) {
    expand(step, op.expand);
  } else {
    refuse("has no counterpart in ONNX");
  }
  for (const Operand* output : step.out) learn_shape(*output);
}

Operands Translator::translate(const Graphs& graphs, const Operands& arguments) {
  const Graph& first = *graphs[0];
  const std::vector<int> readers = count_readers(first);
  Operands known(first.values.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) known[first.arguments.at(i)] = arguments[i];
  // A number in the first trace may stand for several in another, so constants are not looked up.
  const auto operand = [&](const std::vector<ValueId>& ids) {
    if (first.values[ids[0]].origin == Value::Origin::Constant) return add_operand(graphs, ids);
    Operand*& x = known[ids[0]];
    return x = x != nullptr ? x : add_operand(graphs, ids);
  };

  for (std::size_t index = 0; index < first.nodes.size(); ++index) {
    Step step{graphs};
    for (const Graph* graph : graphs) step.nodes.push_back(&graph->nodes[index]);
    const Node& node = *(node_ = step.nodes[0]);
    onnx.set_prefix(node.site != nullptr ? node.site->name : "");
    for (std::size_t k = 0; k < node.inputs.size(); ++k)
      step.in.push_back(operand(ids_in(graphs, [&](auto i) { return step.nodes[i]->inputs[k]; })));
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      Operand& output = *step.out.emplace_back(
          add_operand(graphs, ids_in(graphs, [&](auto i) { return step.nodes[i]->outputs[k]; })));
      output.node = &node;
      output.inputs = step.in;
      output.readers = readers[node.outputs[k]];
    }
    run(step);
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      Operand* output = known[node.outputs[k]] = step.out[k];
      if (output->node != &node) output->readers += readers[node.outputs[k]] - 1;
    }
  }
  Operands results;
  for (std::size_t k = 0; k < first.results.size(); ++k)
    results.push_back(operand(ids_in(graphs, [&](auto i) { return graphs[i]->results[k]; })));
  return results;
}

void Translator::expand(Step& step, Tensors (*function)(const Tensors&, const Attrs&)) {
  std::vector<Graph>& graphs = expansions_.emplace_back();
  for (std::size_t i = 0; i < step.nodes.size(); ++i) {
    const Node& node = *step.nodes[i];
    Types types;
    for (const ValueId input : node.inputs) types.push_back(step.graphs[i]->type(input));
    const auto wanted = [&](const Tensors& inputs) {
      const SiteScope site(node.site);
      const Tensors all = function(inputs, node.attrs);
      Tensors used;
      for (std::size_t k = 0; k < step.out.size(); ++k) {
        if (step.out[k]->readers > 0) used.push_back(all.at(k));
      }
      return used;
    };
    graphs.push_back(drop_dead(trace(wanted, types)));
  }
  require_same_operations(graphs_in(graphs));
  for (Operand* input : step.in) input->convolution = nullptr;  // It may have more readers now.
  const Operands results = translate(graphs_in(graphs), step.in);
  auto result = results.begin();
  for (Operand*& output : step.out) {
    if (output->readers > 0) output = *result++;
  }
}

std::shared_ptr<OnnxGraph> Translator::subgraph(const Operands& outer,
                                                const std::function<void(Operands&)>& fill) {
  Operands copies;
  for (const Operand* x : outer) {
    copies.push_back(&operands_.emplace_back(
        Operand{x->shape, x->dtype, x->constant, x->number, x->plain, x->channels_first}));
  }
  const SizeTable outer_sizes = sizes_;
  std::shared_ptr<OnnxGraph> graph = onnx.subgraph([&] { fill(copies); });
  sizes_ = outer_sizes;
  return graph;
}

}  // namespace surefit::exporting
