// The GPU's kernels for native operations. They are written by hand, in kernels/.

#include <algorithm>
#include <bit>
#include <numeric>

#include "backend/cuda/codegen/writers.h"
#include "compiler/deferral.h"
#include "fused/attention.h"
#include "ir/op_table.h"
#include "ops/collective.h"
#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/scatter.h"

namespace surefit::cuda {
namespace {

void write_listed_sum(Source& source, const Kernel& kernel, const CudaTarget& target,
                      std::int64_t count) {
  constexpr std::int64_t kSharedBytes = 21 << 10;
  const Shape& shape = kernel.attrs.as<ShapeAttrs>().shape;
  const std::int64_t columns = shape[2] > 32 ? 2 : 1;
  const std::int64_t strips = ceil_div(shape[2], 32 * columns);
  int bits = 0;
  while (strips << (bits + 1) <= 2 * target.multiprocessors()) ++bits;
  source.include("scatter_sum_listed.cuh");
  source.need_shared_bytes(kSharedBytes);
  source.add_part(strips << bits, [&] {
    const std::string table = source.pointer(kernel.outputs[0]);
    const std::string updates = source.pointer(kernel.inputs[0]);
    source.line("ListedSum<{}, {}> sum({}, {}, {}, block, shared);", columns,
                memory_type(source.type_of(kernel.outputs[0]).dtype), table, updates,
                source.list({shape[2], bits}));
    source.line("sum.run({}, {});", source.pointer(kernel.inputs[1]),
                source.list({shape[1], count}));
  });
}

void write_scatter_sum(Source& source, const Kernel& kernel, const CudaTarget& target,
                       bool /*tf32*/) {
  constexpr std::int64_t kTile = 512;
  const std::int64_t outer = kernel.attrs.as<ShapeAttrs>().shape[0];
  const std::int64_t size = kernel.attrs.as<ShapeAttrs>().shape[1];
  const std::int64_t inner = kernel.attrs.as<ShapeAttrs>().shape[2];
  const TensorType& updates = source.type_of(kernel.inputs[0]);
  const std::int64_t count = updates.size() / (outer * inner);
  // A block for each small tile is quicker only while tiles and indices are both few.
  const bool is_large = count >= 1024 || size * inner >= 1 << 20;
  if (is_large && outer == 1 && inner >= 8 && size_of(updates.dtype) == 4 &&
      std::max(count, inner) < 1 << 30)
    return write_listed_sum(source, kernel, target, count);
  const auto width = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(inner, 32))));
  source.include("scatter_sum.cuh");
  source.need_shared_bytes(kBlockThreads / 32 * kTile *
                           static_cast<std::int64_t>(size_of(updates.dtype)));
  source.add_part(outer * ceil_div(size, kTile / width) * ceil_div(inner, width), [&] {
    const std::string table = source.pointer(kernel.outputs[0]);
    const std::string values = source.pointer(kernel.inputs[0]);
    const std::int64_t stride = source.type_of(kernel.inputs[1]).size() == count ? 0 : count;
    source.line("scatter_sum<{}>({}, {}, {}, {}, block, shared);", width, table, values,
                source.pointer(kernel.inputs[1]), source.list({stride, size, inner, count}));
  });
}

void write_least_by_row(Source& source, const Kernel& kernel, std::int64_t count) {
  source.include("least_by_row.cuh");
  source.add_part(ceil_div(count, kBlockThreads), [&] {
    std::string pointers;
    for (const int slot : kernel.inputs) pointers += source.pointer(slot) + ", ";
    source.line("least_by_row({}{}, block);", pointers, source.number(count));
  });
}

void write_scatter(Source& source, const Kernel& kernel, const CudaTarget& target, bool /*tf32*/) {
  constexpr std::int64_t kCapacity = 384;
  constexpr std::int64_t kWarps = kBlockThreads / 32;
  // In the order of ScatterMode.
  constexpr std::array kCombinations{"b", "op::add(a, b)", "op::multiply(a, b)",
                                     "op::maximum(a, b)", "op::minimum(a, b)"};
  const auto& a = kernel.attrs.as<ScatterAttrs>();
  if (a.mode == ScatterMode::Minimum && a.outer * a.inner == 1 &&
      source.type_of(kernel.outputs[0]).dtype == DType::Int32) {
    return write_least_by_row(source, kernel, a.count);
  }
  const std::int64_t strips = a.outer * ceil_div(a.inner, 32);
  // Every warp reads all the indices, so there are no more than the card runs at once.
  const std::int64_t parts =
      std::min(a.count, ceil_div(2 * kWarps * target.multiprocessors(), strips));
  source.include("scatter.cuh");
  source.need_shared_bytes(kWarps * kCapacity * 2 * 4);
  source.add_part(ceil_div(strips * parts, kWarps), [&] {
    const std::string table = source.pointer(kernel.outputs[0]);
    const std::string updates = source.pointer(kernel.inputs[1]);
    const std::string_view held = memory_type(source.type_of(kernel.inputs[1]).dtype);
    const std::int64_t stride = source.type_of(kernel.inputs[2]).size() == a.count ? 0 : a.count;
    source.line("scatter<{}>({}, {}, {}, {}, block, shared, []({} a, {} b) {{ return {}; }});",
                kCapacity, table, updates, source.pointer(kernel.inputs[2]),
                source.list({stride, a.outer, a.size, a.inner, a.count, parts}), held, held,
                kCombinations.at(static_cast<std::size_t>(a.mode)));
  });
}

void write_widen_rows(Source& source, const Kernel& kernel, const CudaTarget& /*target*/,
                      bool /*tf32*/) {
  const std::int64_t width = kernel.attrs.as<WidenAttrs>().width;
  const auto widest =
      static_cast<std::int64_t>(16 / size_of(source.type_of(kernel.inputs[2]).dtype));
  source.include("widen_rows.cuh");
  source.add_part(source.type_of(kernel.inputs[0]).size() / 2, [&] {
    std::string pointers = source.pointer(kernel.outputs[0]);
    for (const int slot : kernel.inputs) pointers += ", " + source.pointer(slot);
    source.line("widen_rows<{}>({}, {}, block);", std::gcd(width, widest), pointers,
                source.number(width));
  });
}

struct NativeKernel {
  const OpDef* op;
  /// Null if a library runs the operation. `library_command` in cuda_backend.cpp then calls it.
  void (*write)(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
};

constexpr auto kNativeKernels = std::to_array<NativeKernel>({
    {&kAllReduce, nullptr},
    {&kAwait, nullptr},
    {&kCatchUp, write_catch_up},
    {&kCaughtUpRows, write_catch_up},
    {&kDepthwiseConv, write_depthwise},
    {&kFusedAttention, write_attention},
    {&kHalfRecurrence, write_recurrence},
    {&kHalfRecurrenceGradient, write_recurrence},
    {&kLibraryConv, nullptr},
    {&kPutRows, write_put_rows},
    {&kRecurrence, write_recurrence},
    {&kRecurrenceGradient, write_recurrence},
    {&kScatter, write_scatter},
    {&kScatterSum, write_scatter_sum},
    {&kWidenRows, write_widen_rows},
});

const NativeKernel& native_kernel(const OpDef& op) {
  return require_row(kNativeKernels, op,
                     "the GPU's kNativeKernels (backend/cuda/codegen/native.cpp)");
}

}  // namespace

bool is_library_call(const Kernel& kernel) {
  if (kernel.kind != Kernel::Kind::Native) return kernel.kind == Kernel::Kind::LibraryGemm;
  return native_kernel(*kernel.op).write == nullptr;
}

void write_native(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32) {
  native_kernel(*kernel.op).write(source, kernel, target, tf32);
}

}  // namespace surefit::cuda
