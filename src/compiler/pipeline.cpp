#include "compiler/pipeline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>
#include <utility>

#include "compiler/deferral.h"
#include "compiler/fusion/fuse.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/row_gradients.h"
#include "compiler/schedule/regions.h"
#include "compiler/spmd/collectives.h"
#include "core/errors.h"
#include "fused/attention.h"
#include "ir/subgraph.h"
#include "ops/convolution.h"

namespace surefit {
namespace {

std::set<std::string> disabled_passes(const CompileOptions& options) {
  std::set<std::string> names(options.disabled_passes.begin(), options.disabled_passes.end());
  if (const char* listed = std::getenv("SUREFIT_DISABLE_PASSES")) {
    std::istringstream stream(listed);
    for (std::string name; std::getline(stream, name, ',');) names.insert(name);
  }
  const std::vector<std::string> known = pass_names();
  for (const std::string& name : names) {
    if (name != "all" && std::find(known.begin(), known.end(), name) == known.end()) {
      fail("there is no pass \"{}\" to switch off: expected all, {}", name, fmt::join(known, ", "));
    }
  }
  return names.contains("all") ? std::set(known.begin(), known.end()) : names;
}

bool multiplies_bfloat16(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    if (node.op->kind == OpKind::Control) {
      return std::ranges::any_of(subgraphs_of(node.attrs),
                                 [](const Subgraph& body) { return multiplies_bfloat16(*body); });
    }
    return (node.op->kind == OpKind::Matmul || node.op == &kConv || node.op == &kAttention) &&
           graph.type(node.outputs[0]).dtype == DType::BFloat16;
  });
}

class Pipeline {
 public:
  Pipeline(const Target& target, const CompileOptions& options)
      : target_(target), disabled_(disabled_passes(options)) {}

  bool is_on(const char* name) const { return !disabled_.contains(name); }

  /// The passes from graph to graph. If it `may_defer` updates, it may return their closing graph.
  std::optional<Graph> optimize(Graph& graph, std::string* listing, bool may_defer = false) const {
    const auto run = [&](const char* name, const auto& pass) {
      if (!is_on(name)) return;
      graph = pass(std::move(graph));
      if (listing != nullptr) *listing += fmt::format("after {}:\n{}", name, to_string(graph));
    };
    const auto is_control = [](const Node& node) { return node.op->kind == OpKind::Control; };
    if (std::ranges::any_of(graph.nodes, is_control)) {
      run("drop-dead", drop_dead);  // A scan has saved all that any gradient could need.
      run("lower-control", [&](Graph before) { return lower_control(std::move(before), target_); });
    }
    run("expand", [&](Graph before) { return expand(std::move(before), target_); });
    if (communicator_of(graph) != nullptr) {
      run("split-batch", split_batch);
      run("fill-buckets", fill_buckets);
    }
    run("simplify", simplify);
    run("join-pads", join_pads);
    run("sparse-updates", [&](Graph before) { return sparse_updates(std::move(before), target_); });
    run("fold-constants", fold_constants);
    run("join-projections", [](Graph before) { return join_projections(std::move(before)); });
    run("simplify", simplify);  // The exponent in a power's gradient is known only now.
    run("fuse-products", [&](Graph before) { return fuse_epilogues(std::move(before), target_); });
    run("split-sums", [&](Graph before) { return split_sums(std::move(before), target_); });
    run("merge-common", merge_common);
    run("drop-dead", drop_dead);

    const auto is_sparse = [&](const Node& node) { return is_row_gradient(graph, node); };
    if (std::ranges::none_of(graph.nodes, is_sparse)) return std::nullopt;
    std::optional<Graph> closing;
    run("defer-updates", [&](Graph before) {
      if (may_defer) closing = defer_updates(before);
      return drop_dead(std::move(before));
    });
    run("sparse-updates", look_up_gradients);
    run("merge-common", merge_common);
    return closing;
  }

  /// All the rest but the memory plan.
  Schedule schedule(Graph& graph, bool is_shared) const {
    separate_outputs(graph);
    // Overlapping moves kernels between stages, which would tear a chain.
    const bool chains = is_on("merge-launches") && is_on("chain-rows") && !is_shared;
    const FusionOptions fusion{is_on("fuse-loops"), is_on("fuse-products"), is_on("recompute"),
                               is_on("fill-frames")};
    Schedule schedule = schedule_kernels(graph, fuse(graph, target_, fusion),
                                         is_on("merge-launches"), chains ? &target_ : nullptr);
    if (is_shared) overlap_collectives(schedule);
    inline_regions(graph, schedule, [&](Graph& body, const std::vector<std::size_t>& carried) {
      optimize(body, nullptr);
      carry_in_place(body, carried);
      return this->schedule(body, false);
    });
    return schedule;
  }

 private:
  const Target& target_;
  std::set<std::string> disabled_;
};

}  // namespace

std::vector<std::string> pass_names() {
  return {"simplify",       "join-pads",        "sparse-updates", "defer-updates",
          "fold-constants", "join-projections", "merge-common",   "split-sums",
          "drop-dead",      "fuse-loops",       "fuse-products",  "recompute",
          "fill-frames",    "merge-launches",   "chain-rows",     "share-memory"};
}

void check_passes(const CompileOptions& options) { disabled_passes(options); }

Schedule run_passes(Graph& graph, const Target& target, const CompileOptions& options,
                    std::string* listing, bool repeats) {
  const Pipeline pipeline(target, options);
  if (listing != nullptr) *listing += "traced:\n" + to_string(graph);
  const bool in_bfloat16 = multiplies_bfloat16(graph);
  const bool is_shared = communicator_of(graph) != nullptr;
  std::optional<Graph> closing = pipeline.optimize(graph, listing, repeats && !is_shared);
  Schedule schedule = pipeline.schedule(graph, is_shared);
  if (closing) {
    Schedule last = pipeline.schedule(*closing, false);
    append_closing(graph, schedule, *closing, std::move(last));
  }
  plan_memory(schedule, pipeline.is_on("share-memory"));
  schedule.tf32 = options.tf32;
  schedule.multiplies_bfloat16 = in_bfloat16;
  if (listing != nullptr) *listing += "schedule:\n" + to_string(schedule);
  return schedule;
}

}  // namespace surefit
