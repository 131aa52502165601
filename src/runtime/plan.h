#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "ir/graph.h"
#include "runtime/backend.h"
#include "surefit/compile.h"

namespace surefit {

/// The device that CompileOptions::device describes, for a graph and its arguments.
Device choose_device(const Graph& graph, const Tensors& arguments, const CompileOptions& options);

/// A graph compiled for one device, with the memory that it runs in.
class Plan {
 public:
  /// Whether the temporaries' memory stays between runs, or is taken for each.
  enum class Memory { Kept, PerRun };

  /// `target` is the device's own unless a test gives another.
  Plan(Graph graph, Device device, const CompileOptions& options, Memory memory = Memory::Kept,
       const Target* target = nullptr);

  /// Runs `count` times, and returns the last run's results. Arguments and variables that are on
  /// another device are brought over.
  Tensors run(const Tensors& arguments, std::int64_t count = 1);

  /// Where each slot lies for a run, and what keeps it there.
  struct Binding {
    std::vector<Buffer> buffers;
    std::vector<void*> addresses;
  };

  // For verification, which runs the parts itself.
  Binding bind(const Tensors& arguments) const;
  Device device() const { return device_; }
  /// The graph before any pass. Empty unless the memory is kept.
  const Graph& traced() const { return traced_; }
  /// Its stages are empty unless the memory is kept.
  const Schedule& schedule() const { return schedule_; }
  const std::vector<State>& states() const { return states_; }
  Executable& executable() const { return *executable_; }

 private:
  std::vector<Buffer> allocate_blocks() const;
  const Tensors& kept(const Tensors& arguments);

  Device device_;
  Memory memory_;
  std::vector<State> states_;
  Graph traced_;
  Schedule schedule_;
  Types result_types_;
  std::vector<Buffer> constants_;  // By slot.
  std::vector<Buffer> blocks_;
  /// GPUs that share collectives must all capture their graphs in the same run, so the plan keeps
  /// its arguments at fixed addresses.
  bool keeps_arguments_ = false;
  Tensors arguments_;
  std::unique_ptr<Executable> executable_;
  std::mutex mutex_;
};

}  // namespace surefit
