#include "autodiff/composite_gradient.h"

#include "core/dtypes.h"
#include "ops/layout.h"
#include "surefit/ops.h"
#include "surefit/tape.h"

namespace surefit {

Tensors composite_gradient(const GradArgs& args,
                           Tensors (*composite)(const Tensors& inputs, const Attrs& attrs)) {
  GradientTape tape;
  Tensors inputs = args.inputs;
  Tensors sources;
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_floating(inputs[i].dtype())) continue;
    // One tensor may be several inputs, each of which has a gradient of its own.
    inputs[i] = alias(cast(inputs[i], held_as(inputs[i].dtype())));
    if (!args.needed[i]) continue;
    tape.watch(inputs[i]);
    sources.push_back(inputs[i]);
    positions.push_back(i);
  }
  const Tensors outputs = composite(inputs, args.attrs);
  Tensor target;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!args.upstreams[i].defined()) continue;
    const Tensor term = sum(outputs[i] * args.upstreams[i]);
    target = target.defined() ? target + term : term;
  }
  tape.stop();
  const Tensors found = tape.gradient(target, sources, {.unconnected = Unconnected::Zeros});
  Tensors gradients(inputs.size());
  for (std::size_t i = 0; i < found.size(); ++i)
    gradients[positions[i]] = cast(found[i], args.inputs[positions[i]].dtype());
  return gradients;
}

}  // namespace surefit
