#pragma once

// An ONNX model while it is being built. Only onnx_file.cpp knows ONNX's own schema, which is slow
// to compile and would hold a second copy of the weights.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/shape.h"
#include "surefit/tensor.h"

namespace surefit::exporting {

/// Of a tensor. An optional input that is left out has an empty one.
using Name = std::string;
using Names = std::vector<Name>;

struct OnnxGraph;
/// A DType stands for ONNX's number of it.
using OnnxAttribute =
    std::variant<std::int64_t, double, std::string, Ints, Names, DType, std::shared_ptr<OnnxGraph>>;
using OnnxAttributes = std::map<std::string, OnnxAttribute>;

struct OnnxNode {
  std::string op;
  Names inputs, outputs;
  OnnxAttributes attributes;
};

/// An input or an output of a graph.
struct Port {
  /// A size, or the name of one that varies, which may be empty.
  using Dimension = std::variant<std::int64_t, std::string>;

  Name name;
  std::optional<DType> dtype;  ///< Empty for strings.
  std::vector<Dimension> shape{};
};

struct OnnxGraph {
  std::vector<Port> inputs, outputs;
  std::deque<OnnxNode> nodes;
};

struct OnnxModel {
  std::string name;
  OnnxGraph graph{};
  std::map<Name, Tensor> constants{};  ///< On the CPU. Subgraphs see them too.
  std::map<std::string, std::string> metadata{};
};

/// Removes the nodes and the constants that no output depends on.
void drop_unused(OnnxModel& model);

class OnnxBuilder {
 public:
  explicit OnnxBuilder(OnnxModel& model) : model_(model), graph_(&model.graph) {}

  OnnxGraph& graph() { return *graph_; }
  /// Later names start with this, so that a viewer shows which layer they belong to.
  void set_prefix(std::string prefix) { prefix_ = std::move(prefix); }
  Name fresh_name(const std::string& stem);

  Names add(const std::string& op, Names inputs, OnnxAttributes attributes, std::size_t outputs);
  Name add(const std::string& op, Names inputs, OnnxAttributes attributes = {});
  Name cast(const Name& x, DType dtype) { return add("Cast", {x}, {{"to", dtype}}); }
  /// Makes `x` an output of the graph, as `port` describes it.
  void add_output(const Name& x, Port port);

  Name constant(const Tensor& value);
  Name scalar(double value, DType dtype);
  /// int64 [values]
  Name list(const Ints& values);

  /// A graph that holds what `fill` adds.
  std::shared_ptr<OnnxGraph> subgraph(const std::function<void()>& fill);

 private:
  OnnxModel& model_;
  OnnxGraph* graph_;
  std::string prefix_;
  std::int64_t names_ = 0;
  std::map<std::string, Name> constants_;
  std::map<Ints, Name> lists_;
};

}  // namespace surefit::exporting
