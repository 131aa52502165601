#pragma once

// Turns steps of a TileProgram into one CompiledLoop.

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "backend/cpu/tile_step.h"

namespace surefit::cpu {

/// What is known of a TileProgram's registers.
struct RegisterFacts {
  std::vector<const TileStep*> makers;  ///< By register.
  /// The registers that need no step of their own, since a loop reads what they would be filled
  /// from: a buffer, the region's data, or a value for each line or coordinate.
  std::set<int> streamed;
};

/// `steps` are operations, stores and accumulations at every point, in order. The results that are
/// `wanted` are left in their registers. It gives nothing if the system forbids generated code.
std::optional<CompiledLoop> translate(const std::vector<const TileStep*>& steps,
                                      const std::set<int>& wanted, const RegisterFacts& facts,
                                      int lanes, bool across);

/// Whether a step that makes Offsets keeps them in a table, rather than as a stride.
bool has_table(const TileStep& offsets);

}  // namespace surefit::cpu
