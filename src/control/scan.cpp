#include "control/scan.h"

#include <algorithm>

#include "control/closure.h"
#include "control/operations.h"
#include "core/errors.h"
#include "ops/layout.h"
#include "surefit/control_flow.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using ScanBody = std::function<ScanResult(const Tensors&, const Tensors&)>;

Types scan_types(const Types& /*inputs*/, const Attrs& attrs) {
  const auto& loop = attrs.as<LoopAttrs>();
  Types types = loop.body.result_types();
  for (auto type = types.begin() + loop.carried; type != types.end(); ++type)
    type->shape.insert(type->shape.begin(), loop.length);
  return types;
}

std::int64_t length_of(const Tensors& sequences, std::optional<std::int64_t> length) {
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 0) fail("scan: a sequence needs a first axis, got a scalar");
    if (length.value_or(sequence.dim(0)) != sequence.dim(0))
      fail("scan: a sequence is {}, but the length is {}", to_string(sequence.shape()),
           length.value());
    length = sequence.dim(0);
  }
  if (!length) fail("scan: needs a sequence or a length");
  if (*length < 1 || !std::in_range<std::int32_t>(*length))
    fail("scan: the length must be from 1 to 2^31 - 1, got {}", *length);
  return *length;
}

ScanResult scan_eagerly(const ScanBody& body, Tensors carry, const Tensors& sequences,
                        std::int64_t length, bool reverse) {
  std::vector<Tensors> columns;
  for (std::int64_t step = 0; step < length; ++step) {
    Tensors rows;
    for (const Tensor& sequence : sequences)
      rows.push_back(squeeze(narrow(sequence, 0, reverse ? length - 1 - step : step, 1), 0));
    ScanResult next = body(carry, rows);
    require_same_carry("scan", carry, next.carry);
    carry = std::move(next.carry);
    columns.resize(next.outputs.size());
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i].push_back(next.outputs[i]);
  }
  ScanResult result{std::move(carry), {}};
  for (Tensors& column : columns) {
    if (reverse) std::ranges::reverse(column);
    result.outputs.push_back(stack(column));
  }
  return result;
}

/// Every scan also gives what its gradient will need: the carry as it enters each iteration, and
/// the costly values. Whatever no gradient reads is dropped when the graph is compiled.
void add_saved_values(Graph& body, int carried) {
  std::vector<bool> is_given(body.values.size());
  for (auto result = body.results.begin() + carried; result != body.results.end(); ++result)
    is_given[*result] = true;
  const std::vector<bool> live = live_values(body, body.results);
  const auto save = [&](ValueId value) {
    if (!is_given[value]) body.results.push_back(value);
  };
  std::for_each(body.arguments.begin(), body.arguments.begin() + carried, save);
  for (const Node& node : body.nodes) {
    if (is_worth_saving(node) &&
        std::ranges::any_of(node.outputs, [&](ValueId x) { return live[x]; }))
      std::ranges::for_each(node.outputs, save);
  }
}

Tensors invoke_scan(ScanNode node, std::int64_t length, bool reverse) {
  // An output that is a row of a sequence is that sequence, and needs no copy.
  Tensors outputs(node.body.results.size());
  std::vector<ValueId> results;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Value& value = node.body.values[node.body.results[i]];
    const bool is_row = value.origin == Value::Origin::Argument && value.index >= node.carried &&
                        value.index < node.carried + node.sliced;
    if (i >= node.carried && is_row) {
      outputs[i] = node.inputs[value.index];
    } else {
      results.push_back(node.body.results[i]);
    }
  }
  if (results.empty()) return outputs;
  node.body.results = std::move(results);
  add_saved_values(node.body, node.carried);
  const Tensors computed = invoke_all(
      kScan, node.inputs,
      LoopAttrs{Subgraph(std::move(node.body)), node.carried, node.sliced, length, reverse});
  auto next = computed.begin();
  for (Tensor& output : outputs) {
    if (!output.defined()) output = *next++;
  }
  return outputs;
}

}  // namespace

SUREFIT_OP(kScan, .name = "scan", .kind = OpKind::Control, .infer = scan_types,
           .gradient = scan_gradient);

constexpr OpDef kRepeat{
    .name = "repeat",
    .kind = OpKind::Control,
    .infer = [](const Types&,
                const Attrs& attrs) { return attrs.as<LoopAttrs>().body.result_types(); },
    .gradient = no_gradient};

bool is_worth_saving(const Node& node) {
  const OpDef& op = *node.op;
  if (op.kind == OpKind::Elementwise)
    return op.scalar == ScalarOp::Pow || (op.scalar >= ScalarOp::Exp && op.scalar <= ScalarOp::Erf);
  return op.kind == OpKind::Reduce || op.kind == OpKind::Matmul || op.kind == OpKind::Composite ||
         op.kind == OpKind::Native || op.kind == OpKind::Control;
}

ScanResult scan(const ScanBody& body, const Tensors& carry, const Tensors& sequences,
                const ScanOptions& options) {
  const std::int64_t length = length_of(sequences, options.length);
  if (dispatch().tracer == nullptr)
    return scan_eagerly(body, carry, sequences, length, options.reverse);

  const std::size_t count = carry.size();
  Types types = types_of(concatenated({carry, sequences}));
  for (std::size_t i = count; i < types.size(); ++i) types[i].shape.erase(types[i].shape.begin());
  const Closure closure = trace_closure(
      [&](const Tensors& given) {
        const Tensors before = part_of(given, 0, count);
        const ScanResult next = body(before, part_of(given, count, sequences.size()));
        require_same_carry("scan", before, next.carry);
        return concatenated({next.carry, next.outputs});
      },
      types);
  const Environment environment({&closure, 1});
  const ScanNode node{environment.close(closure, count, count),
                      environment.inputs(concatenated({carry, sequences}), count),
                      static_cast<int>(count + environment.assigned().size()),
                      static_cast<int>(sequences.size())};
  const Tensors outputs =
      environment.finish(invoke_scan(hoist(node, length), length, options.reverse), count);
  return {part_of(outputs, 0, count), part_of(outputs, count, outputs.size() - count)};
}

}  // namespace surefit
