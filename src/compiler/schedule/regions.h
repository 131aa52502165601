#pragma once

// Branches and loops in a schedule. Their bodies are scheduled like any graph, and their stages and
// slots then join the outer schedule's. So memory is planned once for the whole, and a back end
// only ever sees straight runs of stages.

#include <cstdint>
#include <functional>
#include <vector>

#include "compiler/schedule/schedule.h"

namespace surefit {

/// Compiles a body, short of planning its memory. Result i takes the place of argument
/// `carried[i]`, and becomes state i. Afterwards the graph is the one that the schedule refers to.
using BodyCompiler = std::function<Schedule(Graph& body, const std::vector<std::size_t>& carried)>;

/// Makes states of a graph's results, as a BodyCompiler must.
void carry_in_place(Graph& graph, const std::vector<std::size_t>& carried);

/// Replaces each kernel that has subgraphs by a region. `graph` gains the bodies' constants.
void inline_regions(Graph& graph, Schedule& schedule, const BodyCompiler& compile);

/// Goes through a schedule in the order in which it runs.
class RegionWalker {
 public:
  virtual ~RegionWalker() = default;

  void walk(const Schedule& schedule) { walk({0, schedule.stages.size()}, schedule.regions); }

 protected:
  /// Runs stages with no region among them, `count` times over.
  virtual void run(StageRange stages, std::int64_t count) = 0;
  /// The present value of a region's selector.
  virtual std::int64_t read(int slot) = 0;
  virtual void enter(const Region& region);
  void walk(const Block& block) { walk(block.stages, block.regions); }

 private:
  void walk(StageRange stages, const std::vector<Region>& regions);
};

/// Calls `visit` on every region, the outer ones first.
void for_each_region(const std::vector<Region>& regions,
                     const std::function<void(const Region&)>& visit);

/// About how often each stage runs when the schedule runs once.
std::vector<double> runs_by_stage(const Schedule& schedule);

}  // namespace surefit
