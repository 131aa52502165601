#include <cstring>

#include "backend/cpu/native.h"

namespace surefit::cpu {
namespace {

/// Each task owns a range of the table's rows and adds the updates that land there, in order.
/// Integers are added as unsigned, which wraps.
template <class T>
class ScatterSum final : public Routine {
 public:
  ScatterSum(const Kernel& kernel, const std::vector<Slot>& slots)
      : updates_(kernel.inputs[0]),
        indices_(kernel.inputs[1]),
        table_(kernel.outputs[0]),
        outer_(kernel.attrs.as<ShapeAttrs>().shape[0]),
        size_(kernel.attrs.as<ShapeAttrs>().shape[1]),
        inner_(kernel.attrs.as<ShapeAttrs>().shape[2]),
        count_(slots[updates_].type.size() / (outer_ * inner_)),
        shared_(slots[indices_].type.size() == count_) {
    cycles_ = static_cast<double>(outer_) *
              (static_cast<double>(count_ + size_) * static_cast<double>(inner_ + 8) / 2);
    tasks_ = tasks_for(cycles_, outer_ * size_);
  }

  void run(int task, const Bindings& bindings) const override {
    const auto* updates = static_cast<const T*>(bindings.addresses[updates_]);
    const auto* indices = static_cast<const std::int32_t*>(bindings.addresses[indices_]);
    auto* table = static_cast<T*>(bindings.addresses[table_]);
    const Range rows = share_of(outer_ * size_, tasks_, task);
    std::memset(table + rows.begin * inner_, 0, rows.size() * inner_ * sizeof(T));
    for (std::int64_t outer = rows.begin / size_; outer * size_ < rows.end; ++outer) {
      for (std::int64_t i = 0; i < count_; ++i) {
        const std::int64_t row = outer * size_ + indices[(shared_ ? 0 : outer * count_) + i];
        if (row < rows.begin || row >= rows.end) continue;
        const T* update = updates + (outer * count_ + i) * inner_;
        T* total = table + row * inner_;
        for (std::int64_t j = 0; j < inner_; ++j) total[j] += update[j];
      }
    }
  }

 private:
  int updates_, indices_, table_;
  std::int64_t outer_, size_, inner_, count_;
  bool shared_;
};

}  // namespace

std::unique_ptr<Routine> make_scatter_sum(const Kernel& kernel, const std::vector<Slot>& slots) {
  switch (slots[kernel.outputs[0]].type.dtype) {
    case DType::Int32: return std::make_unique<ScatterSum<std::uint32_t>>(kernel, slots);
    case DType::Int64: return std::make_unique<ScatterSum<std::uint64_t>>(kernel, slots);
    case DType::Float64: return std::make_unique<ScatterSum<double>>(kernel, slots);
    default: return std::make_unique<ScatterSum<float>>(kernel, slots);
  }
}

}  // namespace surefit::cpu
