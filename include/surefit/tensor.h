#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "surefit/device.h"
#include "surefit/dtype.h"

namespace surefit {

/// Sizes from the outermost axis to the innermost. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// Such as "[32, 784]".
std::string to_string(const Shape& shape);

struct TensorImpl;

/// An immutable, dense, row-major array. Copies are cheap and share their elements.
///
/// While `compile` traces a function, its tensors have a shape and a dtype but no elements, and
/// reading one throws.
class Tensor {
 public:
  /// No tensor. Only `defined()` may be called on it.
  Tensor() = default;

  /// A C++ number as a scalar. As an operand it takes the other operand's dtype if it fits, so
  /// `bytes + 1` stays uint8.
  template <class T>
  requires std::is_arithmetic_v<T> Tensor(T number)
      : Tensor(from_number(widen(number))) {}  // NOLINT(*-explicit-*)

  /// Copies `values` to a CPU tensor. T is any type that `dtype_of` knows.
  template <class T>
  static Tensor from(const std::vector<T>& values, const Shape& shape) {
    if constexpr (std::same_as<T, bool>) {
      const std::vector<std::uint8_t> bytes(values.begin(), values.end());
      return from_bytes(bytes.data(), bytes.size(), shape, DType::Bool);
    } else {
      return from_bytes(values.data(), values.size() * sizeof(T), shape, dtype_of<T>());
    }
  }
  /// The same, with one axis.
  template <class T>
  static Tensor from(const std::vector<T>& values) {
    return from(values, {static_cast<std::int64_t>(values.size())});
  }
  /// Copies `size` bytes, which must be what `shape` and `dtype` need, to a CPU tensor.
  static Tensor from_bytes(const void* bytes, std::size_t size, const Shape& shape, DType dtype);
  /// A CPU tensor over `memory`, with no copy. The memory must not change while the tensor lives.
  static Tensor wrap(std::shared_ptr<const void> memory, const Shape& shape, DType dtype);

  bool defined() const { return impl_ != nullptr; }
  const Shape& shape() const;
  /// The size of one axis. Negative axes count from the end.
  std::int64_t dim(int axis) const;
  int rank() const;
  /// The number of elements.
  std::int64_t size() const;
  DType dtype() const;
  Device device() const;

  /// This tensor on another device. Gradients flow through the copy.
  Tensor to(Device device) const;

  /// The elements in row-major order, converted to T as `cast` does. Waits for the device.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor host = to_host(dtype_of<T>());
    const auto* first = static_cast<const T*>(host.data());
    return std::vector<T>(first, first + host.size());
  }
  /// The only element, converted to T.
  template <class T = float>
  T item() const {
    require_one_element();
    return to_vector<T>()[0];
  }
  /// The address of the elements on `device()`. On a GPU, call `synchronize` before using it.
  const void* data() const;

 private:
  friend struct TensorImpl;

  template <class T>
  static auto widen(T number) {
    using Wide = std::conditional_t<std::floating_point<T>, double, std::int64_t>;
    return static_cast<std::conditional_t<std::same_as<T, bool>, bool, Wide>>(number);
  }
  static Tensor from_number(bool number);
  static Tensor from_number(std::int64_t number);
  static Tensor from_number(double number);
  Tensor to_host(DType dtype) const;
  void require_one_element() const;

  std::shared_ptr<TensorImpl> impl_;
};

using Tensors = std::vector<Tensor>;

/// The dtype, shape, device and first elements, for people to read.
std::string to_string(const Tensor& tensor);

}  // namespace surefit
