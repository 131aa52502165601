#include "backend/cuda/time_steps.h"

#include <numeric>

#include "fused/recurrent_kernels.h"

namespace surefit::cuda {
namespace {

/// One time step of a tensor [batch, steps, width], as a matrix.
struct StepSlice {
  int slot;
  std::int64_t width;  ///< Floats from one step to the next; 0 for a tensor without steps.

  float* at(std::span<void* const> addresses, std::int64_t step) const {
    return static_cast<float*>(addresses[slot]) + step * width;
  }
};

class TimeSteps final : public Command {
 public:
  TimeSteps(const Kernel& kernel, std::unique_ptr<KernelLaunch> cell, const Blas* blas, bool tf32)
      : size_(kernel.attrs.as<RecurrenceSize>()),
        backwards_(kernel.op == &kRecurrenceGradient),
        cell_(std::move(cell)) {
    if (blas == nullptr) return;
    const std::int64_t units = size_.units;
    const std::int64_t width = size_.gates() * units;
    const std::int64_t patterns = size_.patterns;
    if (backwards_) {
      using namespace recurrence_gradient;
      left_ = {kernel.outputs[size_.cell == Cell::Gru ? kOfProduct : kOfProjected], width};
      weights_ = kernel.inputs[kTransposedKernel];
      result_ = {kernel.outputs[kWorkspace], 0};
    } else {
      using namespace recurrence;
      left_ = {kernel.outputs[kEntering], patterns * units};
      weights_ = kernel.inputs[kKernel];
      result_ = {kernel.outputs[kSaved], size_.saved() * units};
    }
    // With a pattern for each gate, the gates' GEMMs form a batch.
    const GemmSize size{patterns, size_.batch, backwards_ ? units : width / patterns,
                        left_.width / patterns};
    const bool gates_are_rows = backwards_ != size_.kernel_is_swapped;
    product_ = blas->plan(
        {.size = size,
         .left = {.batch_stride = units, .leading = size_.steps * left_.width},
         .right = {.batch_stride = gates_are_rows ? units * units : units,
                   .leading = gates_are_rows ? units : width,
                   .transposed = size_.kernel_is_swapped},
         .result = {.batch_stride = units,
                    .leading = backwards_ ? patterns * units : size_.steps * result_.width},
         .alignment = std::gcd<std::int64_t>(4 * units, 256),
         .tf32 = tf32});
  }

  void enqueue(std::span<void* const> addresses, bool may_overlap) const override {
    cell_->enqueue_step(addresses, may_overlap, backwards_ ? size_.steps - 1 : -1);
    for (std::int64_t i = 0; i < size_.steps; ++i) {
      const std::int64_t step = backwards_ ? size_.steps - 1 - i : i;
      if (product_ != nullptr) {
        product_->enqueue(left_.at(addresses, step), addresses[weights_],
                          result_.at(addresses, step), false);
      }
      cell_->enqueue_step(addresses, product_ == nullptr, backwards_ ? step - 1 : step);
    }
  }

  std::int64_t launches() const override { return (product_ == nullptr ? 1 : 2) * size_.steps + 1; }
  std::int64_t generated_launches() const override { return size_.steps + 1; }

 private:
  RecurrenceSize size_;
  bool backwards_;
  std::unique_ptr<KernelLaunch> cell_;
  StepSlice left_{}, result_{};
  int weights_ = 0;
  std::unique_ptr<BlasGemm> product_;
};

}  // namespace

std::unique_ptr<Command> make_time_steps(const Kernel& kernel, std::unique_ptr<KernelLaunch> cell,
                                         const Blas* blas, bool tf32) {
  return std::make_unique<TimeSteps>(kernel, std::move(cell), blas, tf32);
}

}  // namespace surefit::cuda
