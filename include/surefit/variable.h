#pragma once

#include <memory>
#include <string>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

struct VariableImpl;

/// A tensor that changes: a weight, an optimizer's slot, a counter. Copies are the same variable.
///
/// A compiled function reads a variable anew on every call and updates it in place. A gradient
/// tape watches every trainable floating-point variable that is read under it.
class Variable {
 public:
  /// No variable. Only `defined()` may be called on it.
  Variable() = default;
  /// Lives on the device of `initial`, whose shape and dtype it keeps for good.
  explicit Variable(const Tensor& initial, std::string name = "", bool trainable = true);

  bool defined() const { return impl_ != nullptr; }
  const std::string& name() const;
  const Shape& shape() const;
  DType dtype() const;
  Device device() const;
  bool trainable() const;
  void set_trainable(bool trainable) const;

  /// The present value. Later assignments do not change the tensor returned.
  Tensor value() const;
  operator Tensor() const { return value(); }  // NOLINT(*-explicit-*)

  /// `value` must have this variable's shape and dtype. A C++ number is converted.
  void assign(const Tensor& value) const;
  void assign_add(const Tensor& change) const;
  void assign_sub(const Tensor& change) const;

  /// Moves the storage. A compiled function does this to the variables that it uses.
  void move_to(Device device) const;

  bool same_as(const Variable& other) const { return impl_ == other.impl_; }

 private:
  friend struct VariableImpl;
  std::shared_ptr<VariableImpl> impl_;
};

using Variables = std::vector<Variable>;

}  // namespace surefit
