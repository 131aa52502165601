#include <algorithm>
#include <cstdlib>

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/codegen/persistent_recurrence.h"
#include "backend/cuda/codegen/writers.h"
#include "core/dtypes.h"
#include "core/errors.h"
#include "fused/attention.h"
#include "ops/convolution.h"

namespace surefit::cuda {
namespace {

bool pays_to_call(const GemmSize& size) {
  // Below this a GEMM takes a few microseconds, and what is fused into it matters more than
  // the rate of its arithmetic. A skinny one is bound by memory at any size.
  constexpr double kMultiplications = 1 << 28;
  const double count =
      static_cast<double>(size.batch * size.rows * size.columns) * static_cast<double>(size.k_size);
  // The generated kernel would widen 16-bit floats, and so move twice the bytes.
  const bool is_aligned = size.columns % 8 == 0 && size.k_size % 8 == 0;
  if (size.is_half && is_aligned && !size.is_im2col && count >= kMultiplications / 4 &&
      std::min({size.rows, size.columns, size.k_size}) >= 16)
    return true;
  // Windows would have to be copied out, at several times the size of the image.
  return count >= kMultiplications && !size.is_im2col &&
         std::min({size.rows, size.columns, size.k_size}) >= 48;
}

/// Of a large reduction across rows: the number of parts with which the busiest multiprocessor ends
/// soonest.
std::int64_t streamed_parts(const ReductionSize& size, std::int64_t multiprocessors) {
  // A longer part would need a pass of its own for its mean. See split_sums.cpp.
  constexpr std::int64_t kLongestPart = 4096, kShortestPart = 64;
  // Times are counted in the columns that a block takes meanwhile.
  constexpr std::int64_t kStartOfABlock = 16, kFurtherKernel = 128;
  const auto time_for = [&](std::int64_t parts) {
    const std::int64_t blocks =
        ceil_div(ceil_div(parts * size.rows, kStreamedRows), multiprocessors);
    // With fewer than three blocks, a multiprocessor spends some time waiting for memory.
    const std::int64_t quarters = 4 * blocks + std::max<std::int64_t>(3 - blocks, 0);
    return quarters * (size.columns / parts + kStartOfABlock) / 4 +
           (parts > 1 ? kFurtherKernel + parts / 4 : 0);
  };
  const std::int64_t most = std::clamp<std::int64_t>(
      std::max(8 * multiprocessors * kStreamedRows / size.rows, 2 * size.columns / kLongestPart), 1,
      std::max<std::int64_t>(size.columns / kShortestPart, 1));
  std::int64_t best = ceil_div(most, 2);
  std::int64_t least = time_for(best) * 13 / 10;  // Unequal parts take yet another kernel.
  for (std::int64_t parts = ceil_div(size.columns, kLongestPart); parts <= most; ++parts) {
    if (size.columns % parts != 0 || time_for(parts) >= least) continue;
    best = parts;
    least = time_for(parts);
  }
  return best;
}

}  // namespace

std::int64_t CudaTarget::most_shared_bytes(int resident_blocks) const {
  // A multiprocessor's KiB, from the CUDA Programming Guide. Later cards are taken for GeForces.
  const int kib = architecture_ < 80                           ? 64
                  : architecture_ == 80 || architecture_ == 87 ? 164
                  : architecture_ >= 90 && architecture_ < 120 ? 228
                                                               : 100;
  // From Ampere on, the system takes 1 KiB of each block's share.
  const int own = kib / resident_blocks - (architecture_ >= 80 ? 1 : 0);
  return std::int64_t{architecture_ < 70 ? std::min(own, 48) : own} << 10;
}

bool CudaTarget::uses_library(const GemmSize& size) const {
  return pays_to_call(size) && may_call(LibraryCall::of(size));
}

bool CudaTarget::uses_library(const OpDef& op, const Attrs& attrs, DType dtype) const {
  if (is_recurrence(&op)) {
    const RecurrenceSize size = attrs.as<RecurrenceSize>();
    // First its kernel is swapped. Then it either keeps its 16 bits, or is widened.
    return size.kernel_is_swapped ? is_half(dtype) && persists(op, size, *this) : is_too_wide(size);
  }
  if (dtype != DType::Float32 && !(is_half(dtype) && library_takes(dtype))) return false;
  if (&op == &kAttention || &op == &kAttentionGradient) {
    // A wider head would not fit a warp's registers.
    return attrs.as<Attention>().width <= 128 && (dtype == DType::Float32 || architecture_ >= 75);
  }
  return &op == &kConv && has_kernel_for(attrs.as<Convolution>(), dtype);
}

bool CudaTarget::has_kernel_for(const Convolution& c, DType dtype) const {
  const char* given = std::getenv("SUREFIT_CUDNN");
  const std::string_view choice = given != nullptr && *given != '\0' ? given : "auto";
  if (choice != "auto" && choice != "always" && choice != "never") {
    fail("SUREFIT_CUDNN is \"{}\": expected auto, always or never", choice);
  }
  const std::int64_t elements = std::max(element_count(c.input), element_count(c.output()));
  // A smaller one gains more from what is fused into its expansion.
  if (fits_depthwise_kernel(c)) return elements >= kManyPoints;
  const GemmSize size{c.groups, c.input[0] * element_count(c.sliding.count), c.group_filters(),
                      element_count(c.kernel) / c.kernel.back()};
  if (is_pointwise(c))
    return uses_library({1, size.rows, size.columns, size.k_size, false, is_half(dtype)});
  // cuDNN takes two spatial axes here, and counts elements in an int.
  const bool suits = c.sliding.rank() <= 2 && elements < (std::int64_t{1} << 30);
  // cuDNN's repeatable kernels pay from about twice the size that cuBLASLt's do.
  const bool pays =
      pays_to_call(size) && size.batch * size.rows * size.columns >= (1 << 29) / size.k_size;
  return suits && (choice == "auto" ? pays : choice == "always") && may_call(LibraryCall::of(c));
}

bool CudaTarget::chains(const GemmSize& size) const {
  // Every block reads all the weights. With more of them, that takes longer than a launch does.
  return size.batch == 1 && size.rows > 1 &&
         size.rows <= std::int64_t{4} * kChainRows * multiprocessors() && size.columns <= 256 &&
         size.k_size <= 1024 && size.columns * size.k_size <= 5000;
}

std::int64_t CudaTarget::parts_for(const GemmSize& size) const {
  // The warps of one block share out a K of up to about 2,000 without another kernel.
  if (size.k_size < 2048 || uses_library(size)) return 1;
  const std::int64_t tiles = size.batch * ceil_div(size.rows, 32) * ceil_div(size.columns, 32);
  return std::min(2 * multiprocessors() / tiles, size.k_size / 512);
}

std::int64_t CudaTarget::parts_for(const ReductionSize& size) const {
  const std::int64_t points = size.rows * size.columns;
  if (size.across_rows && points >= kStreamedPoints && size.rows % 4 == 0)
    return streamed_parts(size, multiprocessors());
  // Across rows, a block is at least 8 threads wide.
  const std::int64_t together =
      size.across_rows ? 8 * rows_of_a_thread(size.rows, size.columns) : 1;
  const std::int64_t blocks = ceil_div(size.rows, together);
  const std::int64_t per_block = points / blocks;
  return per_block < 16384 ? 1 : std::min(8 * multiprocessors() / blocks, per_block / 4096);
}

}  // namespace surefit::cuda
