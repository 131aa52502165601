#include "nn/functional.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>
#include <unordered_set>

#include "nn/layers/operation.h"
#include "surefit/functional.h"

namespace surefit {
namespace {

using Calls = std::vector<const LayerCall*>;
using Member = FunctionalModel::Member;

bool is_operation(const Layer& layer) {
  return dynamic_cast<const Operation*>(&LayerImpl::of(layer)) != nullptr;
}

using Operands = std::function<Symbols(const LayerCall&)>;

Symbols operands_by(LayerCall call, MaskEdges edges) {
  const bool is_plain = call.impl().class_name() == "Functional" ||
                        (call.keras_operands().size() == 2 &&
                         call.impl().class_name() != "MultiHeadAttention" && !call.training);
  if (edges == MaskEdges::None) call.keras_masks.clear();
  if (edges == MaskEdges::Given || (edges == MaskEdges::Plain && !is_plain))
    call.keras_masks = call.masks;
  return call.keras_operands();
}

/// A depth-first walk from the outputs back to the inputs.
struct Walk {
  Walk(const Symbols& outputs, Operands follow) : operands(std::move(follow)) {
    for (const Symbol& output : outputs) visit(LayerCall::of(output));
  }

  void visit(const LayerCall& call) {
    if (!seen.insert(&call).second) return;
    entered.push_back(&call);
    for (const Symbol& operand : operands(call)) visit(LayerCall::of(operand));
    finished.push_back(&call);
  }

  Operands operands;
  std::unordered_set<const LayerCall*> seen;
  Calls entered;
  Calls finished;  ///< Each comes after its operands.
};

/// Keras lists layers by their distance from the outputs, the farthest first, and within one
/// distance as its walk meets them. A shared layer has the distance of its farthest call.
std::vector<Member> in_keras_order(const Symbols& inputs, const Symbols& outputs,
                                   const Operands& operands) {
  Walk walk(outputs, operands);
  std::unordered_map<const LayerCall*, int> call_depths;
  std::unordered_map<const LayerImpl*, int> depths;
  for (const LayerCall* call : Calls(walk.finished.rbegin(), walk.finished.rend())) {
    int& depth = depths[&call->impl()];
    depth = std::max(depth, call_depths[call]);
    for (const Symbol& operand : operands(*call)) {
      int& before = call_depths[&LayerCall::of(operand)];
      before = std::max(before, depth + 1);
    }
  }
  for (const Symbol& input : inputs) walk.visit(LayerCall::of(input));

  std::vector<Member> members;
  std::unordered_map<const LayerImpl*, std::size_t> positions;
  for (const LayerCall* call : walk.entered) {
    const auto [position, first] = positions.emplace(&call->impl(), members.size());
    if (first) members.push_back({call->layer, call->layer.name()});
    members[position->second].calls.push_back(call);
  }
  for (Member& member : members) std::ranges::sort(member.calls, {}, &LayerCall::serial);
  std::ranges::stable_sort(members, std::greater(), [&](const Member& member) {
    return depths[&LayerImpl::of(member.layer)];
  });
  return members;
}

Tensors run(const LayerCall& call, const std::function<Tensor(const Symbol&)>& value_of,
            CallContext& context) {
  Tensors inputs;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    inputs.push_back(masked_input(call.impl(), value_of(call.inputs[i]),
                                  value_of(call.masks.empty() ? Symbol() : call.masks[i]),
                                  value_of(i == 0 ? call.lengths : Symbol())));
  }
  for (const Symbol& state : call.states) inputs.push_back(value_of(state));
  return call.impl()(inputs, context);
}

/// `name`, or else the first of "name_1", "name_2" and so on that is not taken. Takes it.
std::string take_name(const std::string& name, std::set<std::string>& taken) {
  std::string free = name;
  for (int number = 1; !taken.insert(free).second; ++number) {
    free = fmt::format("{}_{}", name, number);
  }
  return free;
}

const FunctionalModel& graph_of(const Model& model) {
  const ModelImpl& impl = ModelImpl::of(model);
  const auto* graph = dynamic_cast<const FunctionalModel*>(&impl);
  if (graph == nullptr) impl.refuse("is not a Functional model");
  return *graph;
}

}  // namespace

FunctionalModel::FunctionalModel(Symbols inputs, Symbols outputs, const std::string& name,
                                 std::vector<std::string> output_names)
    : ModelImpl("Functional", "functional", name),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      output_names_(std::move(output_names)) {
  if (inputs_.empty() || outputs_.empty()) refuse("needs at least one input and one output");
  if (!std::ranges::all_of(inputs_, &Symbol::defined)) refuse("an input is an undefined symbol");
  if (!std::ranges::all_of(outputs_, &Symbol::defined)) refuse("an output is an undefined symbol");
  schedule_ = Walk(outputs_, &LayerCall::operands).finished;
  check_inputs();
  std::erase_if(schedule_, [](const LayerCall* call) { return call->inputs.empty(); });
  for (const LayerCall* call : schedule_) call_count_ += call->impl().call_count();
  check_call_count(call_count_);

  members_ = in_keras_order(inputs_, outputs_, &LayerCall::keras_operands);
  name_members();
  if (output_names_.empty()) name_outputs();
}

void FunctionalModel::check_inputs() const {
  std::unordered_set<const LayerCall*> given;
  for (const Symbol& input : inputs_) {
    const LayerCall& call = LayerCall::of(input);
    if (!call.inputs.empty()) {
      refuse("its inputs must be Inputs, got the output of \"{}\"", call.layer.name());
    }
    if (!given.insert(&call).second) refuse("the input \"{}\" is given twice", call.layer.name());
  }
  for (const LayerCall* call : schedule_) {
    if (call->inputs.empty() && !given.contains(call)) {
      refuse("the graph is disconnected: the outputs need the Input \"{}\"; add it to the inputs",
             call->layer.name());
    }
  }
}

void FunctionalModel::name_members() {
  std::set<std::string> taken;
  for (const Member& member : members_) {
    positions_.emplace(&LayerImpl::of(member.layer), positions_.size());
    if (!is_operation(member.layer) && !taken.insert(member.name).second) {
      refuse("two layers are named \"{}\"; give each its own name", member.name);
    }
  }
  for (Member& member : members_) {
    if (is_operation(member.layer)) member.name = take_name(member.name, taken);
  }
}

void FunctionalModel::name_outputs() {
  std::set<std::string> taken;
  for (const Symbol& output : outputs_) {
    output_names_.push_back(take_name(member_of(LayerCall::of(output)).name, taken));
  }
}

const Member& FunctionalModel::member_of(const LayerCall& call) const {
  return members_[positions_.at(&call.impl())];
}

Tensors FunctionalModel::forward(const Tensors& inputs, CallContext& context) {
  if (inputs.size() != inputs_.size()) {
    refuse("expected {} input{} ({}), got {}", inputs_.size(), inputs_.size() == 1 ? "" : "s",
           fmt::join(input_names(), ", "), inputs.size());
  }
  std::unordered_map<const LayerCall*, Tensors> values;
  const auto value_of = [&](const Symbol& symbol) {
    if (!symbol.defined()) return Tensor();
    return values.at(&LayerCall::of(symbol)).at(LayerCall::output_of(symbol));
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const LayerCall& input = LayerCall::of(inputs_[i]);
    values[&input] = input.impl()({inputs[i]}, context);
  }
  const bool training = context.training;
  for (const LayerCall* call : schedule_) {
    context.training = call->training.value_or(training);
    values[call] = run(*call, value_of, context);
  }
  context.training = training;
  Tensors outputs;
  for (const Symbol& output : outputs_) outputs.push_back(value_of(output));
  return outputs;
}

std::vector<Layer> FunctionalModel::sublayers() const {
  std::vector<Layer> layers;
  for (const Member& member : members_) {
    const bool is_input = member.calls[0]->inputs.empty();
    if (!is_input && !is_operation(member.layer)) layers.push_back(member.layer);
  }
  return layers;
}

std::vector<Layer> FunctionalModel::sublayers_by(MaskEdges edges) const {
  const auto operands = [edges](const LayerCall& call) { return operands_by(call, edges); };
  std::unordered_map<const LayerImpl*, std::size_t> places;
  for (const Member& member : in_keras_order(inputs_, outputs_, operands))
    places.emplace(&LayerImpl::of(member.layer), places.size());
  std::vector<Layer> layers = sublayers();
  std::ranges::stable_sort(layers, {},
                           [&](const Layer& layer) { return places[&LayerImpl::of(layer)]; });
  return layers;
}

std::int64_t FunctionalModel::count_mask_edges(MaskEdges edges) const {
  std::int64_t count = 0;
  for (const LayerCall* call : schedule_)
    count +=
        std::ssize(operands_by(*call, edges)) - std::ssize(operands_by(*call, MaskEdges::None));
  return count;
}

std::string FunctionalModel::activation_after(const std::string& before) const {
  Calls chain;
  for (const LayerCall* call = &LayerCall::of(outputs_[0]); !call->inputs.empty();
       call = &LayerCall::of(call->inputs[0])) {
    chain.push_back(call);
  }
  std::string activation = inputs_.size() == 1 ? before : "linear";
  std::reverse(chain.begin(), chain.end());
  for (const LayerCall* call : chain) {
    activation = call->outputs.size() == 1 ? call->impl().activation_after(activation) : "linear";
  }
  return activation;
}

std::optional<Shape> FunctionalModel::sample_shape() const {
  const Shape& shape = inputs_[0].shape();
  return Shape(shape.begin() + 1, shape.end());
}

std::vector<std::string> FunctionalModel::input_names() const {
  std::vector<std::string> names;
  for (const Symbol& input : inputs_) names.push_back(LayerCall::of(input).layer.name());
  return names;
}

std::string FunctionalModel::label(const Symbol& symbol) const {
  const LayerCall& call = LayerCall::of(symbol);
  const Member& member = member_of(call);
  std::string text = member.name;
  if (member.calls.size() > 1) {
    text += fmt::format("#{}", std::ranges::find(member.calls, &call) - member.calls.begin() + 1);
  }
  if (call.outputs.size() > 1) text += fmt::format("[{}]", LayerCall::output_of(symbol));
  return text;
}

std::vector<ModelImpl::Listed> FunctionalModel::listing() const {
  const std::unordered_set<const LayerCall*> running(schedule_.begin(), schedule_.end());
  std::vector<Listed> rows;
  for (const Member& member : members_) {
    for (const LayerCall* call : member.calls) {
      if (!call->inputs.empty() && !running.contains(call)) continue;
      Listed row{member.layer, member.name, call->outputs};
      for (const Symbol& operand : call->operands()) row.sources.push_back(label(operand));
      rows.push_back(row);
    }
  }
  return rows;
}

Model FunctionalModel::handle(std::shared_ptr<FunctionalModel> impl) {
  struct Handle : Model {
    explicit Handle(std::shared_ptr<ModelImpl> model) : Model(std::move(model)) {}
  };
  return Handle(std::move(impl));
}

Functional::Functional(const Symbols& inputs, const Symbols& outputs, const LayerOptions& options)
    : Model(std::make_shared<FunctionalModel>(inputs, outputs, options.name)) {}

Functional::Functional(const Symbol& input, const Symbol& output, const LayerOptions& options)
    : Functional(Symbols{input}, Symbols{output}, options) {}

Functional::Functional(const Model& model) : Model(model) { graph_of(model); }

const Symbols& Functional::inputs() const { return graph_of(*this).inputs(); }
const Symbols& Functional::outputs() const { return graph_of(*this).outputs(); }

Symbol Functional::output_of(const std::string& layer_name) const {
  const FunctionalModel& graph = graph_of(*this);
  const LayerImpl& layer = LayerImpl::of(get_layer(layer_name));
  const auto member = std::ranges::find(graph.members(), layer_name, &Member::name);
  const LayerCall& call = *member->calls[0];
  if (member->calls.size() > 1) layer.refuse("is called {} times here", member->calls.size());
  if (call.outputs.size() > 1) layer.refuse("gives {} outputs", call.outputs.size());
  return LayerCall::symbol(call.self.lock(), 0);
}

}  // namespace surefit
