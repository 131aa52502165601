// Finds the large tables whose updates can be deferred (see compiler/deferral.h), and makes a step
// touch only the rows that it gathers. It knows nothing of optimizers. A table qualifies if it and
// its companions, such as Adam's moments, are updated pointwise from one another, from row
// gradients and from scalars, and if nothing else reads them but gathers.

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "compiler/deferral.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/row_gradients.h"
#include "compiler/sizes.h"
#include "ir/literal.h"
#include "ir/rewrite.h"
#include "ops/indexing.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// A smaller table stays in a cache, where its update costs less than two more stages would.
constexpr std::int64_t kLeastElements = 1 << 21;
// A row that a step names crosses memory about three times as often as in a dense update.
constexpr std::int64_t kLeastRowsForAnId = 6;
// These bound a kernel's registers and arguments.
constexpr std::size_t kMostValues = 160, kMostTables = 8, kMostScalars = 24;

/// Stands for the new values of a group's tables while the graph is rewritten. It takes those, and
/// then the scalars of the idle step.
constexpr OpDef kUpdated{"updated", OpKind::Native, same_as_input, no_gradient};

/// Tables that are updated together.
struct Group {
  std::vector<std::size_t> states{};
  std::set<ValueId> values{};  ///< Those that follow pointwise from the tables, and the tables.
  std::vector<const Node*> gathers{};
  Shape shape{};  ///< [1, size, inner]

  Attrs attrs{};
  std::vector<ValueId> scalars{};  ///< Any that is as large as a table counts with zero gradients.
  Variables histories{};
  Variable last_of_row{}, last_step{};
  const Site* site = nullptr;
};

class GroupSearch {
 public:
  explicit GroupSearch(const Graph& graph)
      : graph_(graph), readers_(graph.values.size()), is_seen_(graph.states.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) readers_[input].push_back(&node);
    }
  }

  std::vector<Group> run() {
    std::vector<Group> groups;
    for (std::size_t i = 0; i < graph_.states.size(); ++i) {
      const State& state = graph_.states[i];
      if (is_seen_[i] || elements_of(graph_, state.before) < kLeastElements) continue;
      Group group;
      if (grow(group, i) && pays(group)) groups.push_back(std::move(group));
    }
    return groups;
  }

 private:
  /// Adds a table and all that it is tied to. False if any of that does not qualify, though it is
  /// added all the same, so that no part of it can form a group of its own later.
  bool grow(Group& group, std::size_t first) {
    bool qualifies = true;
    for (std::vector<std::size_t> pending{first}; !pending.empty();) {
      const std::size_t index = pending.back();
      pending.pop_back();
      if (std::ranges::count(group.states, index) > 0) continue;
      const State& state = graph_.states[index];
      qualifies = follow(group, state.before) && qualifies && state.changes() && !is_seen_[index];
      is_seen_[index] = true;
      group.states.push_back(index);
      for (const ValueId source : sources_of(graph_, {state.after})) {
        const Value& value = graph_.values[source];
        if (value.origin == Value::Origin::State) pending.push_back(value.index);
      }
      for (std::size_t other = 0; other < graph_.states.size(); ++other) {
        if (group.values.contains(graph_.states[other].after)) pending.push_back(other);
      }
    }
    const auto is_own = [&](ValueId value) { return group.values.contains(value); };
    return qualifies && std::ranges::none_of(graph_.results, is_own);
  }

  /// Adds what follows pointwise from a table. False if more than gathers read any of it.
  bool follow(Group& group, ValueId table) const {
    bool qualifies = true;
    for (std::vector<ValueId> pending{table}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (!group.values.insert(value).second) continue;
      for (const Node* reader : readers_[value]) {
        if (is_pointwise(graph_, *reader)) {
          pending.push_back(reader->outputs[0]);
        } else if (reader->op == &kGather && reader->inputs[1] != value) {
          group.gathers.push_back(reader);
        } else {
          qualifies = false;
        }
      }
    }
    return qualifies;
  }

  /// Whether all the gathers and gradients see the same rows, and name few of them.
  bool pays(Group& group) const {
    std::vector<ValueId> updated;
    for (const std::size_t index : group.states) updated.push_back(graph_.states[index].after);
    std::int64_t written = 0, read = 0;
    const auto fits = [&](ValueId table) {
      if (group.shape.empty()) group.shape = graph_.type(table).shape;
      return graph_.type(table).shape == group.shape;
    };
    for (const ValueId source : sources_of(graph_, updated)) {
      if (group.values.contains(source)) continue;
      const Node* node = graph_.producer(source);
      if (node == nullptr || !is_row_gradient(graph_, *node) || !fits(source)) return false;
      written += elements_of(graph_, node->inputs[1]);
    }
    const auto is_own = [&](ValueId value) { return group.values.contains(value); };
    for (const Node* gather : group.gathers) {
      const ValueId table = gather->inputs[0];
      if (!fits(table) || !std::ranges::all_of(sources_of(graph_, {table}), is_own)) return false;
      read += elements_of(graph_, gather->inputs[1]);
    }
    return written > 0 && kLeastRowsForAnId * std::max(written, read) <= group.shape[1] &&
           group.states.size() <= kMostTables && group.values.size() <= kMostValues;
  }

  const Graph& graph_;
  std::vector<std::vector<const Node*>> readers_;  // By value.
  std::vector<bool> is_seen_;                      // By state.
};

Variable variable_of_zeros(const TensorType& type, const char* name) {
  const Tensor zeros = uninitialized(type);
  std::memset(mutable_data(zeros), 0, type.bytes());
  return Variable(zeros, name, false);
}

/// Traces the group's idle step, and makes the variables that it needs. False if it has too many.
bool prepare(const Graph& graph, Group& group) {
  Trace trace;
  std::map<ValueId, Tensor> elements;
  for (const std::size_t index : group.states) {
    const ValueId table = graph.states[index].before;
    elements[table] = trace.add_argument({{}, graph.type(table).dtype});
  }
  Recomputation idle(graph, [&](ValueId id) {
    if (group.values.contains(id)) return elements.contains(id) ? elements[id] : Tensor();
    const Value& value = graph.values[graph.storage(id)];
    const Node* node = graph.producer(graph.storage(id));
    const DType dtype = value.type.dtype;
    if (node != nullptr && is_row_gradient(graph, *node)) return scalar_of({}, dtype);
    if (value.origin == Value::Origin::Constant && !graph.constants[value.index].device().is_gpu())
      return scalar_of(literal_of(graph.constants[value.index]), dtype);
    group.scalars.push_back(id);
    return trace.add_argument({{}, dtype});
  });
  Tensors results;
  for (const std::size_t index : group.states) results.push_back(idle(graph.states[index].after));
  group.attrs = CatchUpAttrs{Subgraph(trace.finish(results)), group.shape[1], group.shape[2]};
  if (group.scalars.size() > kMostScalars) return false;

  for (const ValueId scalar : group.scalars) {
    group.histories.push_back(
        variable_of_zeros({{kMostDeferredSteps + 1}, graph.type(scalar).dtype}, "history"));
  }
  group.last_of_row = variable_of_zeros({{group.shape[1]}, DType::UInt8}, "last step of each row");
  group.last_step = variable_of_zeros({{}, DType::UInt8}, "last step");
  if (const Node* update = graph.producer(graph.states[group.states[0]].after))
    group.site = update->site;
  return true;
}

/// The variables that kCatchUp takes.
Variables variables_of(const Graph& graph, const Group& group) {
  Variables all;
  for (const std::size_t index : group.states) all.push_back(graph.states[index].variable);
  all.insert(all.end(), group.histories.begin(), group.histories.end());
  all.insert(all.end(), {group.last_of_row, group.last_step});
  return all;
}

/// Writes a group's part of the new step. Values are those of the trace.
class GroupWriter {
 public:
  GroupWriter(Trace& trace, const Group& group)
      : trace_(trace), graph_(trace.graph()), group_(group) {
    for (const Variable& each : variables_of(graph_, group)) state_.push_back(each.value());
  }

  Tensor gather(const Tensor& table, const Tensor& ids) const {
    return on_rows(caught_up(ids), nullptr)(trace_.value_of(table));
  }

  /// The outputs for a node of kUpdated.
  Tensors update(const Tensors& inputs) const {
    const std::size_t tables = group_.states.size();
    std::vector<ValueId> roots;
    for (std::size_t i = 0; i < tables; ++i) roots.push_back(trace_.value_of(inputs[i]));
    std::vector<ValueId> gradients = sources_of(graph_, roots);
    std::erase_if(gradients, [&](ValueId each) { return graph_.producer(each) == nullptr; });
    const NamedRows named(trace_, gradients);
    Recomputation updated = on_rows(caught_up(gradients), &named);
    Recomputation idle = on_rows({}, nullptr);

    const std::int64_t count = named.ids().size();
    const Tensor step = cast(state_.back(), DType::Int32) + 1;
    const Tensor distinct = named.distinct_ids();
    Tensors rows, ids;
    const auto put = [&](const Tensor& row, const Tensor& id) {
      rows.push_back(row);
      ids.push_back(id);
    };
    for (const ValueId root : roots)
      put(broadcast_to(updated(root), {1, count, group_.shape[2]}), distinct);
    for (std::size_t i = tables; i < inputs.size(); ++i)
      put(idle(trace_.value_of(inputs[i])), step);
    put(broadcast_to(cast(step, DType::UInt8), {count}), distinct);
    put(cast(step, DType::UInt8), scalar_of({}, DType::Int32));

    Tensors operands = state_;
    operands.insert(operands.end(), rows.begin(), rows.end());
    operands.insert(operands.end(), ids.begin(), ids.end());
    Tensors outputs = invoke_all(kPutRows, operands);
    const Variables variables = variables_of(graph_, group_);
    for (std::size_t i = tables; i < outputs.size(); ++i) trace_.assign(variables[i], outputs[i]);
    outputs.resize(tables);
    return outputs;
  }

 private:
  Tensors caught_up(const Tensor& ids) const {
    const SiteScope site(group_.site);
    Tensors operands = state_;
    operands.push_back(ids);
    return invoke_all(kCaughtUpRows, operands, group_.attrs);
  }

  /// Gradient by gradient, since merge-common then finds the rows that the gathers have read.
  Tensors caught_up(const std::vector<ValueId>& gradients) const {
    std::vector<Tensors> parts(group_.states.size());
    for (const ValueId gradient : gradients) {
      const Tensors rows = caught_up(trace_.tensor_of(graph_.producer(gradient)->inputs[1]));
      for (std::size_t i = 0; i < rows.size(); ++i) parts[i].push_back(rows[i]);
    }
    Tensors joined;
    for (const Tensors& each : parts)
      joined.push_back(each.size() == 1 ? each[0] : concatenate(each, 1));
    return joined;
  }

  /// Has `rows` for the tables. The gradients are zero unless they are `named`.
  Recomputation on_rows(Tensors rows, const NamedRows* named) const {
    return {graph_, [this, rows = std::move(rows), named](ValueId value) {
              if (elements_of(graph_, value) == 1) return reshape(trace_.tensor_of(value), {});
              for (std::size_t i = 0; i < rows.size(); ++i) {
                if (trace_.value_of(state_[i]) == value) return rows[i];
              }
              if (graph_.producer(value)->op != &kScatterSum) return Tensor();
              return named != nullptr ? named->rows_of(value)
                                      : scalar_of({}, graph_.type(value).dtype);
            }};
  }

  Trace& trace_;
  const Graph& graph_;
  const Group& group_;
  Tensors state_;  // In the order of `variables_of`.
};

Graph closing_of(const Graph& graph, const std::vector<Group>& groups) {
  Trace trace;
  for (const Group& group : groups) {
    const SiteScope site(group.site);
    const Variables variables = variables_of(graph, group);
    Tensors state;
    for (const Variable& each : variables) state.push_back(each.value());
    Tensors after = invoke_all(kCatchUp, state, group.attrs);
    for (std::size_t i = after.size(); i < state.size(); ++i)
      after.push_back(
          invoke(kBroadcast, {scalar_of({}, state[i].dtype())}, ShapeAttrs{state[i].shape()}));
    for (std::size_t i = 0; i < after.size(); ++i) trace.assign(variables[i], after[i]);
  }
  return trace.finish({});
}

}  // namespace

std::optional<Graph> defer_updates(Graph& graph) {
  std::vector<Group> groups = GroupSearch(graph).run();
  std::erase_if(groups, [&](Group& group) { return !prepare(graph, group); });
  if (groups.empty()) return std::nullopt;

  std::map<ValueId, const Group*> owners;  // By the first output of a node to rewrite.
  for (const Group& group : groups) {
    for (const Node* gather : group.gathers) owners[gather->outputs[0]] = &group;
  }
  for (const Group& group : groups) {
    std::vector<ValueId> inputs;
    Types types;
    for (const std::size_t index : group.states) {
      inputs.push_back(graph.states[index].after);
      types.push_back(graph.type(inputs.back()));
    }
    inputs.insert(inputs.end(), group.scalars.begin(), group.scalars.end());
    const SiteScope site(group.site);
    const std::vector<ValueId> outputs = graph.add_node(kUpdated, {}, std::move(inputs), types);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      graph.states[group.states[i]].after = outputs[i];
    owners[outputs[0]] = &group;
  }
  const auto concerns = [&](const Node& node) { return owners.contains(node.outputs[0]); };
  rewrite_where(graph, concerns, [&](Trace& trace, const Node& node, const Tensors& inputs) {
    if (!concerns(node)) return std::optional<Tensors>();
    const GroupWriter writer(trace, *owners[node.outputs[0]]);
    return std::optional(node.op == &kUpdated ? writer.update(inputs)
                                              : Tensors{writer.gather(inputs[0], inputs[1])});
  });
  return closing_of(graph, groups);
}

}  // namespace surefit
