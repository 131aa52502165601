#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "compiler/kernel.h"
#include "ir/graph.h"

namespace surefit {

/// A buffer that kernels read or write.
struct Slot {
  /// A local one is a temporary that only one chain of samples uses. The plan has no memory for it,
  /// since a back end needs only the pieces that are being worked on.
  enum class Role : std::uint8_t { Argument, State, Constant, Result, Temporary, Local };
  TensorType type;
  Role role;
  /// Which argument, state or constant it is. For a temporary, which block it is in.
  int index = 0;
  std::size_t offset = 0;  ///< A temporary's offset in its block, in bytes.
};

/// Kernels that do not depend on one another, so a device may run them side by side.
using Stage = std::vector<Kernel>;

/// Whether a stage holds only later kernels of chains. A device may then start on some of its rows
/// before the stage before it has ended.
inline bool continues_chains(const Stage& stage) { return stage.front().chain_position > 0; }

/// The stages from `begin` up to, but not including, `end`.
struct StageRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct Region;

/// The body of a loop, or one branch. Its regions are in the order of their stages.
struct Block {
  StageRange stages;
  std::vector<Region> regions;
};

/// Stages that do not simply run once. See regions.h.
struct Region {
  enum class Kind : std::uint8_t {
    Repeat,  ///< Its one block runs `count` times.
    While,   ///< Its one block runs for as long as the bool in `selector` is true.
    Switch,  ///< The block runs whose number is the int32 in `selector`.
  };
  Kind kind;
  std::vector<Block> blocks{};
  std::int64_t count = 1;
  int selector = -1;  ///< A slot.

  StageRange stages() const { return {blocks.front().stages.begin, blocks.back().stages.end}; }
};

/// A compiled function, before any device has seen it. Kernels name buffers by slot.
struct Schedule {
  std::vector<Slot> slots;
  std::vector<Stage> stages;
  std::vector<Region> regions;
  /// So many of the last stages finish what the others have put off. Among runs in a row they are
  /// needed only after the last, and now and then. See deferral.h.
  std::size_t closing_stages = 0;
  std::vector<int> results;         ///< The slot of each of the graph's results.
  std::vector<std::size_t> blocks;  ///< The bytes of each allocation that temporaries live in.
  bool tf32 = false;
  /// Asks for code that is quick to get, because it serves other sizes too, and not for the code
  /// that runs fastest. Both give the same bits.
  bool is_generic = false;
  /// Whether the traced graph did, even if the kernels widen the operands.
  bool multiplies_bfloat16 = false;
};

/// Adds copies, so that each variable's new value has memory of its own, and no result shares a
/// variable's. Fusion then folds most of them into the kernel before.
void separate_outputs(Graph& graph);

/// Orders the kernels into stages, and lets them update variables in place where that is safe. With
/// `merge`, a stage holds every kernel that is ready, and without it one kernel. Row chains are
/// formed only if `chaining` names a target.
Schedule schedule_kernels(const Graph& graph, std::vector<Kernel> kernels, bool merge,
                          const Target* chaining);

/// Assigns memory to the temporaries. With `share`, those that are never live together overlap.
void plan_memory(Schedule& schedule, bool share);

std::string to_string(const Schedule& schedule);

}  // namespace surefit
