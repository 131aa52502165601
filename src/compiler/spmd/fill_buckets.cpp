#include <algorithm>
#include <map>
#include <utility>

#include "compiler/spmd/collectives.h"
#include "ir/trace.h"
#include "ops/layout.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

// From this size on, a collective takes longer than its latency. Such a tensor goes alone, where it
// lies, and smaller ones are copied together until they reach it.
constexpr std::size_t kBucketBytes = std::size_t{1} << 20;

/// The nodes by how many all-reduces they wait for, one after another.
std::vector<std::vector<Node>> by_rounds(const Graph& graph) {
  std::vector<std::vector<Node>> rounds(1);
  std::vector<std::size_t> round_of(graph.values.size());
  for (const Node& node : graph.nodes) {
    std::size_t round = 0;
    for (const ValueId id : node.inputs) round = std::max(round, round_of[id]);
    for (const ValueId id : node.outputs) round_of[id] = round + (node.op == &kAllReduce ? 1 : 0);
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(node);
  }
  return rounds;
}

/// Nodes that have the inputs and outputs of several all-reduces, in the order in which their last
/// inputs are computed.
std::vector<Node> buckets_of(const Graph& graph, std::vector<Node> reductions) {
  std::ranges::stable_sort(reductions, {}, [](const Node& node) { return node.inputs[0]; });
  struct Open {
    Node node;
    std::size_t bytes = 0;
  };
  std::map<std::pair<DType, ScalarOp>, Open> open;
  std::vector<Node> buckets;
  for (const Node& node : reductions) {
    const Collective how = node.attrs.as<Collective>();
    const std::size_t bytes = graph.type(node.inputs[0]).bytes();
    if (how.gathers || bytes >= kBucketBytes) {
      buckets.push_back(node);
      continue;
    }
    const auto [entry, is_new] = open.try_emplace({how.type.dtype, how.op}, Open{node});
    Open& bucket = entry->second;
    if (!is_new) {
      bucket.node.inputs.push_back(node.inputs[0]);
      bucket.node.outputs.push_back(node.outputs[0]);
    }
    bucket.bytes += bytes;
    if (bucket.bytes >= kBucketBytes) buckets.push_back(open.extract(entry).mapped().node);
  }
  for (const auto& [kind, bucket] : open) buckets.push_back(bucket.node);
  std::ranges::stable_sort(buckets, {}, [](const Node& node) { return node.inputs.back(); });
  return buckets;
}

}  // namespace

Graph fill_buckets(const Graph& graph) {
  Graph ordered = graph;  // Only `rewrite` sees it, which asks for no value's producer.
  ordered.nodes.clear();
  for (const std::vector<Node>& round : by_rounds(graph)) {
    std::vector<Node> reductions;
    for (const Node& node : round)
      (node.op == &kAllReduce ? reductions : ordered.nodes).push_back(node);
    for (const Node& bucket : buckets_of(graph, reductions)) ordered.nodes.push_back(bucket);
  }
  Tensor last;
  return rewrite(ordered, [&](Trace&, const Node& node, const Tensors& parts) {
    if (node.op != &kAllReduce) return std::optional<Tensors>();
    Tensors flat;
    for (const Tensor& part : parts) flat.push_back(reshape(part, {-1}));
    last = all_reduce(concatenate(flat, 0), node.attrs.as<Collective>(), last);
    Tensors totals;
    std::int64_t start = 0;
    for (const Tensor& part : parts) {
      totals.push_back(reshape(narrow(last, 0, start, part.size()), part.shape()));
      start += part.size();
    }
    return std::optional(totals);
  });
}

}  // namespace surefit
