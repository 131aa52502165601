#include "backend/cpu/native.h"

#include "compiler/deferral.h"
#include "compiler/spmd/collectives.h"
#include "fused/recurrent_kernels.h"
#include "ir/op_table.h"
#include "ops/custom_op.h"
#include "ops/indexing.h"
#include "ops/scatter.h"
#include "ops/winograd.h"

namespace surefit::cpu {
namespace {

/// A user's own function, as one task.
class CustomRoutine final : public Routine {
 public:
  explicit CustomRoutine(const Kernel& kernel)
      : kernel_(kernel.attrs, kernel.inputs, kernel.outputs) {}

  void run(int /*task*/, const Bindings& bindings) const override {
    kernel_.definition().cpu(kernel_.bound_to(bindings.addresses));
  }

 private:
  CustomKernel kernel_;
};

/// Alone in its stage, so the calling thread runs it.
class CollectiveRoutine final : public Routine {
 public:
  explicit CollectiveRoutine(const Kernel& kernel) : call_(kernel) {}
  void run(int /*task*/, const Bindings& bindings) const override { call_(bindings.addresses); }

 private:
  CollectiveCall call_;
};

std::unique_ptr<Routine> make_collective(const Kernel& kernel, const std::vector<Slot>& /*slots*/) {
  return std::make_unique<CollectiveRoutine>(kernel);
}

struct NativeKernel {
  const OpDef* op;
  std::unique_ptr<Routine> (*make)(const Kernel& kernel, const std::vector<Slot>& slots);
  ChainFit (*fit)(const Kernel& kernel) = nullptr;
};

constexpr auto kNativeKernels = std::to_array<NativeKernel>({
    {&kAllReduce, make_collective},
    {&kAwait, make_collective},
    {&kCatchUp, make_catch_up},
    {&kCaughtUpRows, make_catch_up},
    {&kDepthwiseConv, make_depthwise, fit_of_depthwise},
    {&kPutRows, make_put_rows},
    {&kRecurrence, make_recurrence},
    {&kRecurrenceGradient, make_recurrence_gradient},
    {&kScatter, make_scatter},
    {&kScatterSum, make_scatter_sum},
    {&kWidenRows, make_widen_rows},
    {&kWinogradConv, make_winograd, fit_of_winograd},
    {&kWinogradKernel, make_winograd},
});

}  // namespace

std::unique_ptr<Routine> make_native(const Kernel& kernel, const std::vector<Slot>& slots) {
  if (is_custom(*kernel.op)) return std::make_unique<CustomRoutine>(kernel);
  return require_row(kNativeKernels, *kernel.op,
                     "the CPU's kNativeKernels (backend/cpu/native.cpp)")
      .make(kernel, slots);
}

ChainFit fit_of_native(const Kernel& kernel) {
  const NativeKernel* row = find_row(kNativeKernels, *kernel.op);
  return row != nullptr && row->fit != nullptr ? row->fit(kernel) : ChainFit();
}

}  // namespace surefit::cpu
