#pragma once

// Turns the traces of a function into ONNX's operators, node by node. A rule may look back at how
// its operands were made and use their inputs instead; what is then unused is dropped at the end.

#include <deque>
#include <functional>
#include <vector>

#include "export/onnx_model.h"
#include "export/size_table.h"
#include "export/traces.h"

namespace surefit::exporting {

/// Runtimes have few kernels for 16-bit floats, so those are exported as float32.
DType exported_dtype(DType dtype);

/// A value of the traces.
struct Operand {
  Sizes shape;
  DType dtype;  ///< As it is exported.
  /// Defined if it depends neither on the inputs nor on their sizes.
  Tensor constant{};
  /// If it is one whole number that depends only on sizes, its values.
  Size number{};
  /// ONNX convolves with the channels on axis 1. So a tensor has either layout or both, and is
  /// transposed only when the other is asked for.
  Name plain{}, channels_first{};

  const Node* node = nullptr;  ///< In the first trace, if it computes this in the same graph.
  std::vector<Operand*> inputs{};
  int readers = 0;
  OnnxNode* convolution = nullptr;  ///< That which computes it, until it has a bias.

  std::int64_t rank() const { return std::ssize(shape); }
  bool is(const OpDef& op) const { return node != nullptr && node->op == &op; }
  bool is_only_channels_first() const { return plain.empty() && !channels_first.empty(); }
  /// Its value, if it is a constant of one element, or a broadcast of one.
  std::optional<double> fill() const;
};
using Operands = std::vector<Operand*>;

/// One node of the traces.
struct Step {
  Graphs graphs;
  std::vector<const Node*> nodes;
  Operands in;
  Operands out;  ///< A rule gives each a name, or puts another operand in its place.

  const Node& node() const { return *nodes[0]; }
  template <Attributes A>
  const A& attrs() const {
    return node().attrs.as<A>();
  }
  /// `function` of the attributes in each trace.
  template <Attributes A, class Function>
  Size size(const Function& function) const {
    Size values;
    for (const Node* each : nodes) values.push_back(function(each->attrs.as<A>()));
    return values;
  }
};

class Translator {
 public:
  explicit Translator(OnnxBuilder& builder) : onnx(builder), sizes_(builder) {}

  /// The results of the graphs, whose nodes are added to the builder's present graph.
  Operands translate(const Graphs& graphs, const Operands& arguments);
  /// Translates a step as the operations that `function` calls.
  void expand(Step& step, Tensors (*function)(const Tensors&, const Attrs&));
  /// A subgraph with what `fill` adds. It gets copies of `outer`, which it may read.
  std::shared_ptr<OnnxGraph> subgraph(const Operands& outer,
                                      const std::function<void(Operands&)>& fill);

  /// A tensor that has a name already.
  Operand* named(const Name& name, Sizes shape, DType dtype);
  Name plain(Operand* x);
  /// After `x` has gained leading axes up to `rank`.
  Name channels_first(Operand* x, std::int64_t rank);

  /// These throw if no formula gives a size. They are int64 [1] and [sizes].
  Name size(const Size& size);
  Name shape(const Sizes& sizes);
  /// Of a tensor whose shape is `from`.
  Name reshaped(const Name& x, const Sizes& from, const Sizes& to);
  std::optional<Name> power_of_a_size(const std::vector<double>& numbers);

  /// Throws, naming the present step's layer and operation.
  [[noreturn]] void refuse(std::string_view reason) const { refuse_node(*node_, reason); }

  OnnxBuilder& onnx;

 private:
  Operand* add_operand(const Graphs& graphs, const std::vector<ValueId>& ids);
  bool fold(Step& step);
  void run(Step& step);
  void learn_shape(const Operand& x);

  SizeTable sizes_;
  std::deque<Operand> operands_;
  std::deque<std::vector<Graph>> expansions_;  ///< Operands point to their nodes.
  const Node* node_ = nullptr;
};

/// Where an axis lies once the channels are first.
std::int64_t axis_among_channels_first(std::int64_t axis, std::int64_t rank);
/// The orders of the transposes into that layout and out of it.
Ints to_channels_first(std::int64_t rank);
Ints from_channels_first(std::int64_t rank);

Sizes shape_in_traces(const Graphs& graphs, const std::vector<ValueId>& ids);
Port port_of(const Name& name, const Operand& x);

}  // namespace surefit::exporting
