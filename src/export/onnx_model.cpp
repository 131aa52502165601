#include "export/onnx_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/graph.h"
#include "surefit/ops.h"

namespace surefit::exporting {
namespace {

void keep_used(OnnxGraph& graph, std::unordered_set<Name>& used) {
  for (const Port& output : graph.outputs) used.insert(output.name);
  std::deque<OnnxNode> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const Name& name) { return used.contains(name); }))
      continue;
    used.insert(node->inputs.begin(), node->inputs.end());
    for (auto& [key, attribute] : node->attributes) {
      if (auto* inner = std::get_if<std::shared_ptr<OnnxGraph>>(&attribute))
        keep_used(**inner, used);
    }
    kept.push_front(std::move(*node));
  }
  graph.nodes = std::move(kept);
}

}  // namespace

void drop_unused(OnnxModel& model) {
  std::unordered_set<Name> used;
  keep_used(model.graph, used);
  std::erase_if(model.constants, [&](const auto& each) { return !used.contains(each.first); });
}

Name OnnxBuilder::fresh_name(const std::string& stem) {
  return fmt::format("{}/{}:{}", prefix_, stem, names_++);
}

Names OnnxBuilder::add(const std::string& op, Names inputs, OnnxAttributes attributes,
                       std::size_t outputs) {
  Names names;
  while (names.size() < outputs) names.push_back(fresh_name(op));
  graph_->nodes.push_back({op, std::move(inputs), names, std::move(attributes)});
  return names;
}

Name OnnxBuilder::add(const std::string& op, Names inputs, OnnxAttributes attributes) {
  return add(op, std::move(inputs), std::move(attributes), 1)[0];
}

void OnnxBuilder::add_output(const Name& x, Port port) {
  graph_->nodes.push_back({"Identity", {x}, {port.name}, {}});
  graph_->outputs.push_back(std::move(port));
}

Name OnnxBuilder::constant(const Tensor& value) {
  Name& name = constants_[constant_key(value)];
  if (name.empty()) model_.constants[name = fresh_name("constant")] = value;
  return name;
}

Name OnnxBuilder::scalar(double value, DType dtype) {
  return constant(surefit::cast(Tensor::from(std::vector{value}, {}), dtype));
}

Name OnnxBuilder::list(const Ints& values) {
  Name& name = lists_[values];
  if (name.empty()) name = constant(Tensor::from(values));
  return name;
}

std::shared_ptr<OnnxGraph> OnnxBuilder::subgraph(const std::function<void()>& fill) {
  auto inner = std::make_shared<OnnxGraph>();
  OnnxGraph* const outer = std::exchange(graph_, inner.get());
  fill();
  graph_ = outer;
  return inner;
}

}  // namespace surefit::exporting
