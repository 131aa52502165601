#pragma once

// Branches and loops that depend on the values of tensors.
//
// Outside a compiled function these simply call the functions that they are given. Inside one, each
// function is traced once, and may use any tensor from outside and read and assign variables. A
// tensor that it makes can leave it only as a result or through a variable.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

using Branch = std::function<Tensors()>;

/// The results of the branch that the integer `index` names, or of the nearest if it names none.
/// All branches give the same shapes, and their dtypes are promoted. Only the chosen one counts:
/// for the results, the gradients, the variables and errors of indices.
Tensors switch_case(const Tensor& index, const std::vector<Branch>& branches);
/// The same for two branches and a `predicate` of one element.
Tensors cond(const Tensor& predicate, const Branch& if_true, const Branch& if_false);

struct ScanResult {
  Tensors carry;
  Tensors outputs;
};

struct ScanOptions {
  std::optional<std::int64_t> length{};  ///< Needed only if there are no sequences.
  bool reverse = false;  ///< From the last row to the first. Outputs keep the order of the rows.
};

/// Calls `body` with the carry and one row of each sequence, for each row. Returns the last carry,
/// and the outputs stacked along a new first axis. The carry keeps its shapes and dtypes.
ScanResult scan(const std::function<ScanResult(const Tensors& carry, const Tensors& rows)>& body,
                const Tensors& carry, const Tensors& sequences, const ScanOptions& options = {});

/// Replaces the carry by `body(carry)` for as long as `condition(carry)` holds, but at most
/// `most_iterations` times if that integer is defined. The carry keeps its shapes and dtypes.
Tensors while_loop(const std::function<Tensor(const Tensors& carry)>& condition,
                   const std::function<Tensors(const Tensors& carry)>& body, const Tensors& carry,
                   const Tensor& most_iterations = {});

/// The results of `function`. A compiled function keeps none of its intermediate values for the
/// gradient, and computes them again when it gets there.
Tensors remat(const Branch& function);

}  // namespace surefit
