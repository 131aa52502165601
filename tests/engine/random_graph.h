#pragma once

#include <cstdint>
#include <vector>

#include "surefit/compile.h"
#include "surefit/variable.h"

namespace surefit::testing {

/// Every recipe gives a valid graph, so a failing one can be shrunk by dropping steps.
struct GraphRecipe {
  std::uint32_t seed = 0;            ///< Chooses the sizes, the data and the outputs.
  std::vector<std::uint32_t> steps;  ///< Each chooses an operation and its operands.

  static GraphRecipe from_seed(std::uint32_t seed, int step_count);
};

/// A function with variables of its own. Two made from one recipe start in the same state.
///
/// Its values stay moderate, and every comparison is against an arbitrary threshold, so a change
/// in rounding changes its results by little.
class RandomGraph {
 public:
  explicit RandomGraph(GraphRecipe recipe);

  /// CPU tensors that differ from call to call.
  Tensors arguments(std::uint32_t call) const;
  Tensors operator()(const Tensors& arguments) const;
  /// The compiled function shares this one's variables.
  CompiledFunction compiled(const CompileOptions& options) const { return compile(*this, options); }
  const Variables& variables() const { return variables_; }

 private:
  GraphRecipe recipe_;
  std::int64_t rows_;
  std::int64_t inner_;
  std::int64_t columns_;
  Variables variables_;
};

}  // namespace surefit::testing
