#pragma once

#include <memory>
#include <string>

#include "core/device.h"
#include "core/shape.h"
#include "surefit/variable.h"

namespace surefit {

/// The inside of a Variable. Plans update `storage` in place, so no tensor ever shares it:
/// `value()` hands out a copy, which is reused for as long as it is current and someone holds it.
struct VariableImpl {
  std::string name;
  TensorType type;
  bool trainable = true;
  Device device;
  Buffer storage;
  std::weak_ptr<void> snapshot;
  /// Rises with each assignment, and with each run of a plan that writes the variable.
  std::uint64_t version = 0;

  /// Copies `value`, which has elements and is of the same type, into `storage`.
  void store(const Tensor& value);

  /// Throws if the variable is not defined.
  static VariableImpl& of(const Variable& variable);
};

}  // namespace surefit
