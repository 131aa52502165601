#include <algorithm>

#include "control/batching.h"
#include "control/closure.h"
#include "control/scan.h"
#include "ops/convolution.h"
#include "ops/layout.h"
#include "ops/windows.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// A loop may be there to bound memory, so nothing larger than this is made for all rows at once.
constexpr std::int64_t kMostElements = std::int64_t{1} << 24;

class Hoister {
 public:
  Hoister(const ScanNode& scan, std::int64_t length)
      : scan_(scan), body_(scan.body), length_(length), outside_(body_.values.size()) {
    for (std::size_t id = 0; id < outside_.size(); ++id) {
      const Value& value = body_.values[id];
      if (value.origin == Value::Origin::Constant)
        outside_[id] = {Varies::Constant, body_.constants[value.index]};
    }
    for (int i = 0; i < std::ssize(body_.arguments); ++i) {
      const ValueId argument = body_.arguments[i];
      if (i < scan.carried && body_.results[i] != argument) continue;
      const bool is_row = i >= scan.carried && i < scan.carried + scan.sliced;
      outside_[argument] = {is_row ? Varies::ByRow : Varies::Never, scan.inputs[i]};
    }
    for (const Node& node : body_.nodes) compute_outside(node);
    is_map_ = std::ranges::none_of(
        body_.results, [&](ValueId result) { return outside_[result].varies == Varies::Freely; });
  }

  ScanNode rewritten() const {
    // The new body's carry, rows and other arguments, each with its input and the value it
    // replaces.
    std::vector<std::pair<Tensor, ValueId>> rows;
    std::vector<std::pair<Tensor, ValueId>> fixed;
    const auto add = [&](ValueId value) {
      const Outside& known = outside_[value];
      if (known.tensor.defined())
        (known.varies == Varies::ByRow ? rows : fixed).emplace_back(known.tensor, value);
    };
    std::ranges::for_each(body_.arguments, add);
    for (const Node& node : body_.nodes) {
      if (is_hoisted(node)) std::ranges::for_each(node.outputs, add);
    }

    ScanNode result{
        {}, part_of(scan_.inputs, 0, scan_.carried), scan_.carried, static_cast<int>(rows.size())};
    Trace trace;
    Tensors carry;
    for (const Tensor& input : result.inputs) carry.push_back(trace.add_argument(type_of(input)));
    Tensors inside(body_.values.size());
    rows.insert(rows.end(), fixed.begin(), fixed.end());
    for (const auto& [input, value] : rows) {
      result.inputs.push_back(input);
      inside[value] = trace.add_argument(body_.type(value));
    }
    Tensors arguments;
    for (std::size_t i = 0; i < body_.arguments.size(); ++i) {
      const Tensor& replaced = inside[body_.arguments[i]];
      arguments.push_back(replaced.defined() ? replaced : carry[i]);
    }
    Tensors results = replay(body_, arguments, [&](const Node& node, const Tensors& inputs) {
      if (!is_hoisted(node)) return invoke_all(*node.op, inputs, node.attrs);
      Tensors outputs;
      for (const ValueId output : node.outputs) outputs.push_back(inside[output]);
      return outputs;
    });
    for (int i = 0; i < scan_.carried; ++i) {
      if (body_.results[i] == body_.arguments[i]) results[i] = carry[i];
    }
    result.body = trace.finish(results);
    return result;
  }

 private:
  /// From the least to the most.
  enum class Varies : std::uint8_t { Constant, Never, ByRow, Freely };

  /// A value as it is before the loop. If it varies by row, it has all rows along a first axis.
  struct Outside {
    Varies varies = Varies::Freely;
    Tensor tensor{};
  };

  /// If a loop remains, cheap work on rows stays inside, where it fuses, and so does a broadcast.
  bool is_hoisted(const Node& node) const {
    const Varies varies = outside_[node.outputs[0]].varies;
    if (varies == Varies::ByRow)
      return is_map_ || node.op->kind == OpKind::Matmul ||
             node.attrs.find<Convolution>() != nullptr;
    const bool spreads = node.op->kind == OpKind::View &&
                         body_.type(node.outputs[0]).size() > body_.type(node.inputs[0]).size();
    return varies == Varies::Never && !spreads;
  }

  void compute_outside(const Node& node) {
    Varies varies = Varies::Constant;
    Tensors inputs;
    for (const ValueId input : node.inputs) {
      varies = std::max(varies, outside_[input].varies);
      inputs.push_back(outside_[input].tensor);
    }
    if (varies == Varies::Freely) return;
    const SiteScope site(node.site);
    if (varies != Varies::ByRow) {
      const Tensors outputs = invoke_all(*node.op, inputs, node.attrs);
      for (std::size_t i = 0; i < outputs.size(); ++i)
        outside_[node.outputs[i]] = {varies, outputs[i]};
      return;
    }
    const TensorType& type = body_.type(node.outputs[0]);
    if (type.size() == 0 || type.size() > kMostElements / length_) return;
    std::vector<bool> is_stacked;
    for (const ValueId input : node.inputs)
      is_stacked.push_back(outside_[input].varies == Varies::ByRow);
    if (const Tensor all = batched(body_, node, inputs, is_stacked, length_); all.defined())
      outside_[node.outputs[0]] = {varies, all};
  }

  const ScanNode& scan_;
  const Graph& body_;
  std::int64_t length_;
  std::vector<Outside> outside_;  ///< By value.
  bool is_map_ = false;           ///< Whether no result needs the loop.
};

}  // namespace

ScanNode hoist(const ScanNode& scan, std::int64_t length) {
  return Hoister(scan, length).rewritten();
}

}  // namespace surefit
