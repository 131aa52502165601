#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "ir/graph.h"
#include "runtime/backend.h"
#include "runtime/tiers.h"
#include "runtime/workspace.h"
#include "surefit/compile.h"

namespace surefit {

/// The device that CompileOptions::device describes, for a graph and its arguments.
Device choose_device(const Graph& graph, const Tensors& arguments, const CompileOptions& options);

struct PlanOptions {
  /// Whether the plan keeps its temporaries' memory, its graph and its schedule. Otherwise it takes
  /// that memory for each run, and cannot be verified or specialized later.
  bool is_kept = true;
  Tier tier = Tier::ByHistory;
  /// Where a kept plan's temporaries are. By default it has a workspace of its own.
  std::shared_ptr<Workspace> workspace{};
  /// Whether it will run many times in a call, so that it pays to defer updates until the last.
  bool repeats = false;
  const Target* target = nullptr;  ///< The device's own, unless a test gives another.
};

/// A graph compiled for one device, with the memory that it runs in.
class Plan {
 public:
  /// A GPU's kernels go on compiling after this has returned. The first run waits for them.
  Plan(Graph graph, Device device, const CompileOptions& options, const PlanOptions& how = {});

  /// Runs `count` times, and returns the last run's results. Arguments and variables that are on
  /// another device are brought over. If it throws WorkRefused, nothing has run.
  Tensors run(const Tensors& arguments, std::int64_t count = 1);

  /// Takes specialized kernels in place of generic ones, if that will have paid after `runs` more.
  void prepare_for(std::int64_t runs);
  /// About what the plan takes of the host's memory, and of the device's for its constants.
  std::size_t bytes() const { return bytes_; }

  /// Where each slot lies for a run, and what keeps it there.
  struct Binding {
    std::vector<Buffer> buffers;
    std::vector<void*> addresses;
  };

  // For verification, which runs the parts itself.
  Binding bind(const Tensors& arguments) const;
  Device device() const { return device_; }
  /// The graph before any pass. Empty unless the plan is kept.
  const Graph& traced() const { return traced_; }
  /// Its stages are empty unless the plan is kept.
  const Schedule& schedule() const { return schedule_; }
  /// Those of the traced graph, and then any of the plan's own, which are zeros between calls.
  const std::vector<State>& states() const { return states_; }
  Executable& executable() const { return *executable_; }
  /// Whether the present kernels need no further check.
  bool is_verified() const { return is_verified_; }
  void mark_verified() { is_verified_ = true; }

 private:
  std::vector<Buffer> take_blocks() const;
  void build(Graph graph, const CompileOptions& options, const PlanOptions& how,
             bool wants_generic);
  void prepare();
  const Tensors& kept(const Tensors& arguments);

  Device device_;
  bool is_kept_;
  std::vector<State> states_;
  Graph traced_;
  Schedule schedule_;
  Types result_types_;
  std::vector<Buffer> constants_;         // By slot.
  std::shared_ptr<Workspace> workspace_;  // Null unless the plan is kept and has one block.
  std::vector<Buffer> blocks_;            // Those of any other kept plan.
  /// GPUs that share collectives must all capture their graphs in the same run, so the plan keeps
  /// its arguments at fixed addresses.
  bool keeps_arguments_ = false;
  Tensors arguments_;
  std::unique_ptr<Executable> executable_;
  std::int64_t generic_runs_left_ = 0;
  std::size_t bytes_ = 0;
  bool is_verified_ = false;
  std::mutex mutex_;
};

}  // namespace surefit
