#include "control/pull_back.h"

#include <algorithm>

#include "control/closure.h"
#include "ops/layout.h"
#include "surefit/ops.h"
#include "surefit/tape.h"

namespace surefit {
namespace {

// A tape has one target, so it is shown this operation of several results and their upstreams.
constexpr OpDef kSeed{.name = "seed",
                      .kind = OpKind::Composite,
                      .infer = same_as_input,
                      .gradient = [](const GradArgs& a) {
                        return part_of(a.inputs, a.inputs.size() / 2, a.inputs.size() / 2);
                      }};

}  // namespace

Tensors pull_back(const Graph& graph, Tensors arguments, const std::vector<int>& wanted,
                  const Tensors& upstreams, const Tensors& known) {
  GradientTape tape;
  Recorder& recorder = *dispatch().recorders.back();
  Tensors sources;
  for (const int i : wanted) {
    // One tensor may be several arguments, each of which has a gradient of its own.
    arguments[i] = alias(arguments[i]);
    sources.push_back(arguments[i]);
    tape.watch(arguments[i]);
  }
  const Tensors results = replay(graph, arguments, [&](const Node& node, const Tensors& inputs) {
    Tensors outputs;
    for (const ValueId output : node.outputs) {
      if (known.empty() || !known[output].defined())
        return invoke_all(*node.op, inputs, node.attrs);
      outputs.push_back(known[output]);
    }
    recorder.record(*node.op, node.attrs, inputs, outputs);
    return outputs;
  });

  Tensors targets;
  Tensors seeds;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!upstreams[i].defined()) continue;
    targets.push_back(results[i]);
    seeds.push_back(upstreams[i]);
  }
  const Tensor target = Tensor::from<float>({0}, {});
  recorder.record(kSeed, {}, concatenated({targets, seeds}), {target});
  tape.stop();
  return tape.gradient(target, sources, {.unconnected = Unconnected::Zeros});
}

GradientPaths::GradientPaths(const GradArgs& args) {
  std::vector<bool> reached;
  for (const Tensor& upstream : args.upstreams) reached.push_back(upstream.defined());
  const Usage usage = usage_of(args.attrs, reached);
  const auto* loop = args.attrs.find<LoopAttrs>();
  for (int i = 0; i < std::ssize(args.inputs); ++i) {
    if (!usage.inputs[i] || !is_floating(args.inputs[i].dtype())) continue;
    if (loop != nullptr && i < loop->carried) {
      carried.push_back(i);
    } else if (args.needed[i]) {
      others.push_back(i);
    }
  }
}

Tensors upstreams_of(const GradArgs& args, const std::vector<int>& outputs) {
  Tensors found;
  for (const int i : outputs)
    found.push_back(args.upstreams[i].defined() ? args.upstreams[i] : zeros_like(args.outputs[i]));
  return found;
}

Tensors placed_at(const std::vector<int>& positions, const Tensors& values, std::size_t count) {
  Tensors all(count);
  for (std::size_t i = 0; i < positions.size(); ++i) all[positions[i]] = values[i];
  return all;
}

}  // namespace surefit
