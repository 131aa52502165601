// References for the kernels that are not programs.

#include <algorithm>
#include <array>

#include "compiler/deferral.h"
#include "fused/attention.h"
#include "fused/recurrent_kernels.h"
#include "ir/op_table.h"
#include "ops/collective.h"
#include "ops/convolution.h"
#include "ops/custom_op.h"
#include "ops/indexing.h"
#include "ops/scatter.h"
#include "verify/sample_attention.h"
#include "verify/sample_convolution.h"
#include "verify/sample_deferral.h"
#include "verify/sample_recurrence.h"
#include "verify/sample_scatter.h"
#include "verify/samples.h"

namespace surefit::verify {
namespace {

/// The other devices are not taking this step, so it is left out.
Samples sample_collective(const Kernel& /*kernel*/, Buffers& /*buffers*/, bool /*tf32*/,
                          Coverage /*coverage*/) {
  return {};
}

struct Sampler {
  const OpDef* op;
  Samples (*sample)(const Kernel& kernel, Buffers& buffers, bool tf32, Coverage coverage);
};

constexpr auto kSamplers = std::to_array<Sampler>({
    {&kAllReduce, sample_collective},
    {&kAwait, sample_collective},
    {&kCatchUp, sample_catch_up},
    {&kCaughtUpRows, sample_catch_up},
    {&kDepthwiseConv, sample_convolution},
    {&kFusedAttention, sample_attention},
    {&kHalfRecurrence, sample_recurrence},
    {&kHalfRecurrenceGradient, sample_recurrence},
    {&kLibraryConv, sample_convolution},
    {&kPutRows, sample_put_rows},
    {&kRecurrence, sample_recurrence},
    {&kRecurrenceGradient, sample_recurrence},
    {&kScatter, sample_scatter},
    {&kScatterSum, sample_scatter_sum},
});

}  // namespace

bool is_all_known(const Schedule& schedule) {
  return std::ranges::all_of(schedule.stages, [](const Stage& stage) {
    return std::ranges::none_of(stage, [](const Kernel& kernel) {
      return kernel.kind == Kernel::Kind::Native && is_custom(*kernel.op);
    });
  });
}

Samples sample_native(const Kernel& kernel, Buffers& buffers, bool tf32, Coverage coverage) {
  if (is_custom(*kernel.op)) return {};
  const Sampler* row = find_row(kSamplers, *kernel.op);
  return row != nullptr ? row->sample(kernel, buffers, tf32, coverage)
                        : sample_on_cpu(kernel, buffers, tf32);
}

}  // namespace surefit::verify
