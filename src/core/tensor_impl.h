#pragma once

#include <cstdint>
#include <optional>

#include "core/device.h"
#include "core/shape.h"
#include "surefit/tensor.h"

namespace surefit {

/// What a probability was computed from, so that a cross-entropy can use the logits instead.
struct Logits {
  enum class Kind { Sigmoid, Softmax };  // Softmax: over the last axis.
  Kind kind;
  Tensor values;
};

/// The inside of a Tensor. Its address is the tensor's identity, which tapes and traces rely on.
struct TensorImpl {
  TensorType type;
  Device device;
  Buffer buffer;            ///< Null in a traced tensor.
  std::uint64_t trace = 0;  ///< The trace that this tensor belongs to; 0 if it has elements.
  int value = -1;           ///< Its value in that trace's graph.
  bool is_number = false;   ///< Made from a C++ number, so its dtype gives way in promotion.
  double number = 0;        ///< That number, if it is floating-point, before any rounding.
  std::optional<Logits> logits;
  Tensor mask{};  ///< Which steps are not padding. Only layers heed it.

  /// Throws if the tensor is not defined.
  static TensorImpl& of(const Tensor& tensor);
  static Tensor make(TensorType type, Device device, Buffer buffer);
};

inline const TensorType& type_of(const Tensor& tensor) { return TensorImpl::of(tensor).type; }
inline bool is_traced(const Tensor& tensor) { return TensorImpl::of(tensor).trace != 0; }
inline const std::optional<Logits>& logits_of(const Tensor& x) { return TensorImpl::of(x).logits; }

/// A tensor whose elements the caller writes, through `mutable_data`, before anything reads them.
Tensor uninitialized(const TensorType& type, Device device = {});
void* mutable_data(const Tensor& tensor);

/// `tensor` itself if it is on `device`, else a copy that no tape or trace sees.
Tensor transfer(const Tensor& tensor, Device device);

}  // namespace surefit
