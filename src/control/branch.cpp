#include <algorithm>

#include "control/closure.h"
#include "control/operations.h"
#include "control/pull_back.h"
#include "core/errors.h"
#include "ops/promotion.h"
#include "surefit/control_flow.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// The chosen branch is computed again, so that nothing need be kept of one that was not taken.
Tensors branch_gradient(const GradArgs& a) {
  const std::vector<int> wanted = GradientPaths(a).others;
  std::vector<Branch> backwards;
  for (const Subgraph& branch : a.attrs.as<BranchAttrs>().branches)
    backwards.emplace_back([&] { return pull_back(*branch, a.inputs, wanted, a.upstreams); });
  return placed_at(wanted, switch_case(a.input(0), backwards), a.inputs.size());
}

/// Casts each result to the dtype that it has in common with those of the other branches.
void promote_results(std::vector<Closure>& closures) {
  const Graph& first = closures[0].graph;
  std::vector<DType> common;
  for (const ValueId result : first.results) common.push_back(first.type(result).dtype);
  for (std::size_t branch = 1; branch < closures.size(); ++branch) {
    const Graph& other = closures[branch].graph;
    if (other.results.size() != common.size()) {
      fail("branch 0 returns {} tensors, and branch {} returns {}", common.size(), branch,
           other.results.size());
    }
    for (std::size_t i = 0; i < common.size(); ++i) {
      const TensorType& type = other.type(other.results[i]);
      if (const Shape& shape = first.type(first.results[i]).shape; shape != type.shape) {
        fail("result {} is {} in branch 0 and {} in branch {}; it must have one shape", i,
             to_string(shape), to_string(type.shape), branch);
      }
      common[i] = common_dtype({uninitialized({{}, common[i]}), uninitialized({{}, type.dtype})});
    }
  }
  for (Closure& closure : closures) {
    const Graph& graph = closure.graph;
    const auto dtype_of = [&](ValueId result) { return graph.type(result).dtype; };
    if (std::ranges::equal(graph.results, common, {}, dtype_of)) continue;
    closure = trace_closure(
        [&](const Tensors& index) {
          Tensors results = replay(graph, concatenated({index, closure.captures}));
          for (std::size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], common[i]);
          return results;
        },
        {graph.type(graph.arguments[0])});
  }
}

}  // namespace

SUREFIT_OP(
    kIf, .name = "if", .kind = OpKind::Control,
    .infer = [](const Types&,
                const Attrs& attrs) { return attrs.as<BranchAttrs>().branches[0].result_types(); },
    .gradient = branch_gradient);

Tensors switch_case(const Tensor& index, const std::vector<Branch>& branches) {
  if (branches.empty()) fail("switch_case: needs at least one branch");
  if (is_floating(index.dtype()))
    fail("switch_case: the index must be an integer, got {}", to_string(index.dtype()));
  const auto last = static_cast<std::int32_t>(branches.size() - 1);
  const Tensor given = single("switch_case: the index", index);
  if (dispatch().tracer == nullptr)
    return branches[std::clamp<std::int64_t>(given.item<std::int64_t>(), 0, last)]();

  const Tensor chosen = given.dtype() == DType::Bool && last > 0
                            ? cast(given, DType::Int32)
                            : cast(clip(cast(given, DType::Int64), 0, last), DType::Int32);
  std::vector<Closure> closures;
  for (const Branch& branch : branches)
    closures.push_back(trace_closure([&](const Tensors&) { return branch(); }, {type_of(chosen)}));
  promote_results(closures);
  const std::size_t count = closures[0].graph.results.size();
  const Environment environment(closures);
  if (count + environment.assigned().size() == 0) return {};

  // The index stays the first input, so the variables come after one argument and all the results.
  BranchAttrs attrs{{}, std::ranges::any_of(environment.assigned(), &Variable::trainable)};
  for (const Closure& closure : closures)
    attrs.branches.emplace_back(environment.close(closure, 1, count));
  return environment.finish(invoke_all(kIf, environment.inputs({chosen}, 1), attrs), count);
}

Tensors cond(const Tensor& predicate, const Branch& if_true, const Branch& if_false) {
  return switch_case(cast(single("cond: the predicate", predicate), DType::Bool),
                     {if_false, if_true});
}

}  // namespace surefit
