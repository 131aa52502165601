#pragma once

// How the compiler and the back ends see a user's operation: as a native one.

#include <span>

#include "ir/op_def.h"
#include "surefit/custom_op.h"

namespace surefit {

bool is_custom(const OpDef& op);

/// A user's operation, bound to the slots of a plan.
class CustomKernel {
 public:
  CustomKernel(const Attrs& attrs, std::vector<int> inputs, std::vector<int> outputs);

  const OpDefinition& definition() const { return *definition_; }
  /// Without addresses.
  const KernelCall& types() const { return call_; }
  /// Valid until the next call. One thread at a time, as for the plan.
  const KernelCall& bound_to(std::span<void* const> addresses, void* stream = nullptr) const;

 private:
  const OpDefinition* definition_;
  std::vector<int> inputs_, outputs_;
  mutable KernelCall call_;
};

const OpDefinition& custom_definition(const Attrs& attrs);

}  // namespace surefit
