#pragma once

#include "ir/subgraph.h"

namespace surefit {

/// A scan before it is invoked.
struct ScanNode {
  Graph body;
  Tensors inputs;
  int carried;
  int sliced;
};

/// Computes before the loop what is the same in every iteration, and the matrix products and
/// convolutions that need no carry, each as one large operation for all the rows. If nothing needs
/// a carry, all the work is done that way.
ScanNode hoist(const ScanNode& scan, std::int64_t length);

/// Whether a gradient should find the node's outputs saved. It computes the others again.
bool is_worth_saving(const Node& node);

Tensors scan_gradient(const GradArgs& args);

}  // namespace surefit
