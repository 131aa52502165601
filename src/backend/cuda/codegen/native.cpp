// Operations whose kernels are written by hand, in kernels/.

#include <algorithm>
#include <bit>

#include "backend/cuda/codegen/writers.h"
#include "core/errors.h"

namespace surefit::cuda {
namespace {

void write_scatter_sum(Source& source, const Kernel& kernel) {
  constexpr std::int64_t kTile = 512;
  const std::int64_t outer = kernel.attrs.as<ShapeAttrs>().shape[0];
  const std::int64_t size = kernel.attrs.as<ShapeAttrs>().shape[1];
  const std::int64_t inner = kernel.attrs.as<ShapeAttrs>().shape[2];
  const TensorType& updates = source.type_of(kernel.inputs[0]);
  const std::int64_t count = updates.size() / (outer * inner);
  const auto width = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(inner, 32))));
  source.include("scatter_sum.cuh");
  source.need_shared_bytes(kBlockThreads / 32 * kTile *
                           static_cast<std::int64_t>(size_of(updates.dtype)));
  source.add_part(outer * ceil_div(size, kTile / width) * ceil_div(inner, width), [&] {
    const std::string table = source.pointer(kernel.outputs[0]);
    const std::string values = source.pointer(kernel.inputs[0]);
    source.line("scatter_sum<{}>({}, {}, {}, {}, {}, {}, {}, block, shared);", width, table, values,
                source.pointer(kernel.inputs[1]),
                source.type_of(kernel.inputs[1]).size() == count ? 0 : count, size, inner, count);
  });
}

}  // namespace

void write_native(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32) {
  if (kernel.op->name == "fused_attention") return write_attention(source, kernel, tf32);
  if (is_recurrence(kernel)) return write_recurrence(source, kernel, target);
  if (kernel.op->name == "scatter_sum") return write_scatter_sum(source, kernel);
  fail<Error>("{} has no CUDA kernel", kernel.op->name);
}

}  // namespace surefit::cuda
