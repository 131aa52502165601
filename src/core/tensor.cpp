#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"

namespace surefit {
namespace {

template <class T>
Tensor number_tensor(T number) {
  Tensor tensor = Tensor::from_bytes(&number, sizeof number, {}, dtype_of<T>());
  TensorImpl::of(tensor).is_number = true;
  return tensor;
}

}  // namespace

TensorImpl& TensorImpl::of(const Tensor& tensor) {
  if (!tensor.defined()) fail("a default-constructed Tensor was used: it has no value");
  return *tensor.impl_;
}

Tensor TensorImpl::make(TensorType type, Device device, Buffer buffer) {
  element_count(type.shape);
  Tensor tensor;
  tensor.impl_ = std::make_shared<TensorImpl>();
  tensor.impl_->type = std::move(type);
  tensor.impl_->device = device;
  tensor.impl_->buffer = std::move(buffer);
  return tensor;
}

Tensor uninitialized(const TensorType& type, Device device) {
  const std::size_t bytes = type.bytes();
  return TensorImpl::make(
      type, device, device.is_gpu() ? memory_of(device).allocate(bytes) : allocate_host(bytes));
}

void* mutable_data(const Tensor& tensor) {
  const TensorImpl& impl = TensorImpl::of(tensor);
  if (impl.trace != 0) {
    fail(
        "a traced {} has no elements to read: a compiled function runs later. Return the tensor "
        "from the function, and choose between values with where()",
        to_string(impl.type));
  }
  return impl.buffer.get();
}

Tensor transfer(const Tensor& tensor, Device device) {
  const void* elements = tensor.data();
  if (tensor.device() == device) return tensor;
  Tensor copy = uninitialized(type_of(tensor), device);
  copy_bytes(device, mutable_data(copy), tensor.device(), elements, type_of(tensor).bytes());
  return copy;
}

Tensor Tensor::from_bytes(const void* bytes, std::size_t size, const Shape& shape, DType dtype) {
  const TensorType type{shape, dtype};
  if (size != type.bytes()) {
    fail("a {} needs {} values ({} bytes), got {} ({} bytes)", to_string(type), type.size(),
         type.bytes(), size / size_of(dtype), size);
  }
  Tensor tensor = uninitialized(type);
  auto* elements = static_cast<std::uint8_t*>(mutable_data(tensor));
  if (size > 0) std::memcpy(elements, bytes, size);
  if (dtype == DType::Bool) {
    std::transform(elements, elements + size, elements, [](std::uint8_t b) { return b != 0; });
  }
  return tensor;
}

Tensor Tensor::wrap(std::shared_ptr<const void> memory, const Shape& shape, DType dtype) {
  if (memory == nullptr && element_count(shape) > 0) fail("Tensor::wrap: the memory is null");
  if (reinterpret_cast<std::uintptr_t>(memory.get()) % size_of(dtype) != 0) {
    fail("Tensor::wrap: {} elements must be aligned to {} bytes", to_string(dtype), size_of(dtype));
  }
  return TensorImpl::make({shape, dtype}, Device::cpu(),
                          std::const_pointer_cast<void>(std::move(memory)));
}

Tensor Tensor::from_number(bool number) { return number_tensor(number); }
Tensor Tensor::from_number(double number) {
  Tensor tensor = number_tensor(static_cast<float>(number));
  TensorImpl::of(tensor).number = number;
  return tensor;
}
Tensor Tensor::from_number(std::int64_t number) {
  return std::in_range<std::int32_t>(number) ? number_tensor(static_cast<std::int32_t>(number))
                                             : number_tensor(number);
}

const Shape& Tensor::shape() const { return type_of(*this).shape; }
std::int64_t Tensor::dim(int axis) const {
  return shape()[normalize_axis("dim", axis, shape().size())];
}
int Tensor::rank() const { return static_cast<int>(shape().size()); }
std::int64_t Tensor::size() const { return type_of(*this).size(); }
DType Tensor::dtype() const { return type_of(*this).dtype; }
Device Tensor::device() const { return TensorImpl::of(*this).device; }
const void* Tensor::data() const { return mutable_data(*this); }

void Tensor::require_one_element() const {
  if (size() != 1) fail("item: expected one element, got {}", to_string(type_of(*this)));
}

}  // namespace surefit
