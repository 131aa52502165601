// Branches, loops and calls. ONNX's subgraphs see the tensors of the graph around them, so only
// what a loop carries becomes an input.

#include <limits>

#include "control/operations.h"
#include "export/rules.h"

namespace surefit::exporting {
namespace {

using std::int64_t;

Operands call_subgraph(Translator& t, const Step& step, std::size_t index, const Operands& inputs) {
  return t.translate(graphs_in(subgraph_of_each(step.nodes, index)), inputs);
}

void add_outputs(Translator& t, const Operands& results) {
  for (Operand* result : results)
    t.onnx.add_output(t.plain(result), port_of(t.onnx.fresh_name("result"), *result));
}

Operand* add_input(Translator& t, const Sizes& shape, DType dtype) {
  Operand* input = t.named(t.onnx.fresh_name("argument"), shape, dtype);
  t.onnx.graph().inputs.push_back(port_of(input->plain, *input));
  return input;
}

void translate_call(Translator& t, Step& step) {
  for (Operand* input : step.in) input->convolution = nullptr;  // It may have more readers there.
  step.out = call_subgraph(t, step, 0, step.in);
}

/// The results of the branch that input 0 names, among those from `first` on.
Operands choose_branch(Translator& t, const Step& step, std::size_t first, const Operands& inputs) {
  if (first + 1 == step.attrs<BranchAttrs>().branches.size())
    return call_subgraph(t, step, first, inputs);
  const Name is_taken = t.onnx.add(
      "Equal", {t.plain(inputs[0]), t.onnx.scalar(static_cast<double>(first), DType::Int32)});
  const auto taken = t.subgraph(
      inputs, [&](Operands& own) { add_outputs(t, call_subgraph(t, step, first, own)); });
  const auto others = t.subgraph(
      inputs, [&](Operands& own) { add_outputs(t, choose_branch(t, step, first + 1, own)); });
  const Names names = t.onnx.add(
      "If", {is_taken}, {{"then_branch", taken}, {"else_branch", others}}, step.out.size());
  Operands results;
  for (std::size_t i = 0; i < names.size(); ++i)
    results.push_back(t.named(names[i], step.out[i]->shape, step.out[i]->dtype));
  return results;
}

void translate_branch(Translator& t, Step& step) {
  for (Operand* input : step.in) input->convolution = nullptr;
  step.out = choose_branch(t, step, 0, step.in);
}

/// `count` is the number of a scan's iterations, as an int64 scalar.
void write_loop_body(Translator& t, const Step& step, const Name& count, Operands& arguments) {
  OnnxBuilder& onnx = t.onnx;
  const auto& loop = step.attrs<LoopAttrs>();
  Name row = add_input(t, {}, DType::Int64)->plain;
  Operand* goes_on = add_input(t, {}, DType::Bool);
  if (loop.reverse)
    row = onnx.add("Sub", {onnx.add("Sub", {count, onnx.scalar(1, DType::Int64)}), row});
  for (int i = 0; i < loop.carried + loop.sliced; ++i) {
    Operand*& x = arguments[i];
    x = i < loop.carried ? add_input(t, x->shape, x->dtype)
                         : t.named(onnx.add("Gather", {t.plain(x), row}),
                                   {x->shape.begin() + 1, x->shape.end()}, x->dtype);
  }
  const Operands results = call_subgraph(t, step, 0, arguments);
  add_outputs(t, {loop.has_condition ? results[0] : goes_on});
  add_outputs(t, results);
}

void translate_loop(Translator& t, Step& step) {
  OnnxBuilder& onnx = t.onnx;
  const auto& loop = step.attrs<LoopAttrs>();
  Names inputs{"", ""};
  if (loop.has_condition) {
    inputs[1] = t.plain(step.in[0]);  // It includes any bound on the iterations.
  } else {
    const Size length = step.size<LoopAttrs>([](const LoopAttrs& each) { return each.length; });
    inputs[0] = onnx.add("Squeeze", {t.size(length)});
  }
  for (int i = 0; i < loop.carried + loop.sliced; ++i) {
    const Name name = t.plain(step.in[i]);  // Any transpose is done once, outside the loop.
    if (i < loop.carried) inputs.push_back(name);
  }
  const auto body = t.subgraph(
      step.in, [&](Operands& arguments) { write_loop_body(t, step, inputs[0], arguments); });
  const Names names = onnx.add("Loop", inputs, {{"body", body}}, step.out.size());
  for (int i = 0; i < std::ssize(names); ++i) {
    step.out[i]->plain = names[i];
    if (i < loop.carried || !loop.reverse) continue;
    step.out[i]->plain = onnx.add(
        "Slice", {names[i], onnx.list({-1}), onnx.list({std::numeric_limits<int64_t>::min()}),
                  onnx.list({0}), onnx.list({-1})});
  }
}

}  // namespace

Rule control_rule(const OpDef& op) {
  if (&op == &kIf) return translate_branch;
  if (&op == &kWhile || &op == &kScan) return translate_loop;
  return &op == &kRemat || &op == &kCallApart ? translate_call : nullptr;
}

}  // namespace surefit::exporting
