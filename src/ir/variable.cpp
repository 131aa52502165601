#include <mutex>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "ir/variable_impl.h"

namespace surefit {
namespace {

Tensor snapshot(VariableImpl& variable) {
  // Reading is const to the user, so several threads may do it at once.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  Buffer copy = variable.snapshot.lock();
  if (copy == nullptr) {
    copy = memory_of(variable.device).allocate(variable.type.bytes());
    copy_bytes(variable.device, copy.get(), variable.device, variable.storage.get(),
               variable.type.bytes());
    variable.snapshot = copy;
  }
  return TensorImpl::make(variable.type, variable.device, std::move(copy));
}

}  // namespace

VariableImpl& VariableImpl::of(const Variable& variable) {
  if (!variable.defined()) fail("a default-constructed Variable was used: it has no value");
  return *variable.impl_;
}

void VariableImpl::store(const Tensor& value) {
  copy_bytes(device, storage.get(), value.device(), value.data(), type.bytes());
  snapshot.reset();
  ++version;
}

Variable::Variable(const Tensor& initial, std::string name, bool trainable) {
  if (is_traced(initial)) {
    fail(
        "Variable \"{}\": its initial value is traced, so it has no elements. Create variables "
        "before the compiled function, not inside it",
        name);
  }
  impl_ = std::make_shared<VariableImpl>();
  impl_->name = std::move(name);
  impl_->type = type_of(initial);
  impl_->trainable = trainable;
  impl_->device = initial.device();
  impl_->storage = memory_of(impl_->device).allocate(impl_->type.bytes());
  impl_->store(initial);
}

const std::string& Variable::name() const { return VariableImpl::of(*this).name; }
const Shape& Variable::shape() const { return VariableImpl::of(*this).type.shape; }
DType Variable::dtype() const { return VariableImpl::of(*this).type.dtype; }
Device Variable::device() const { return VariableImpl::of(*this).device; }
bool Variable::trainable() const { return VariableImpl::of(*this).trainable; }
void Variable::set_trainable(bool trainable) const {
  VariableImpl::of(*this).trainable = trainable;
}

Tensor Variable::value() const {
  VariableImpl& impl = VariableImpl::of(*this);
  Dispatch& state = dispatch();
  Tensor current = state.tracer != nullptr ? state.tracer->read(*this) : snapshot(impl);
  for (Recorder* recorder : state.recorders) recorder->read(*this, current);
  return current;
}

void assign_without_conversion(const Variable& variable, const Tensor& value) {
  if (Tracer* tracer = dispatch().tracer) {
    tracer->assign(variable, value);
  } else {
    require_elements("assign", value);
    VariableImpl::of(variable).store(value);
  }
}

void Variable::move_to(Device target) const {
  VariableImpl& impl = VariableImpl::of(*this);
  if (impl.device == target) return;
  Buffer storage = memory_of(target).allocate(impl.type.bytes());
  copy_bytes(target, storage.get(), impl.device, impl.storage.get(), impl.type.bytes());
  impl.storage = std::move(storage);
  impl.device = target;
  impl.snapshot.reset();
}

}  // namespace surefit
