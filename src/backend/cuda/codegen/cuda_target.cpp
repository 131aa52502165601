#include <algorithm>
#include <cstdlib>

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/codegen/large_tiles.h"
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

/// The matmul that a convolution comes to, with its windows as an operand.
GemmSize gemm_of(const Convolution& c, DType dtype) {
  const std::int64_t places = c.input[0] * element_count(c.sliding.count);
  const std::int64_t window = element_count(c.kernel) / c.kernel.back();
  GemmSize size{c.groups, places, c.group_filters(), window, !has_one_tap(c), is_half(dtype)};
  if (c.kind == Convolution::ConvKind::KernelGradient) std::swap(size.rows, size.k_size);
  if (c.kind == Convolution::ConvKind::InputGradient && has_one_tap(c)) {
    std::swap(size.columns, size.k_size);
  } else if (c.kind == Convolution::ConvKind::InputGradient) {
    size.columns = c.group_channels() * element_count(c.sliding.strides);
    size.k_size = c.group_filters() *
                  ceil_div(element_count(c.sliding.taps), element_count(c.sliding.strides));
  }
  return size;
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

bool CudaTarget::can_tile(const GemmSize& size) const {
  if (architecture_ < (size.is_half ? 75 : 80)) return false;
  // Widening would store the windows. In float32, the small tiles read them quicker.
  if (size.is_im2col) return size.is_half;
  // They are quicker too at streaming a long operand past a narrow one.
  if (!size.is_half && size.k_size > 256 && std::min(size.rows, size.columns) < 48) return false;
  const std::int64_t elements = (size.rows + size.columns) * size.k_size + size.rows * size.columns;
  // A smaller one has too few tiles to fill the card, the more so if each of them takes long.
  const std::int64_t least = size.k_size > 256 ? 1 << 22 : 1 << 20;
  return std::min({size.rows, size.columns, size.k_size}) >= 16 && size.batch * elements >= least;
}

bool CudaTarget::outruns_library(const GemmSize& size) const {
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const double elements_for_a_product =
      1 / real(size.rows) + 1 / real(size.columns) + 1 / real(size.k_size);
  // Up to so many products for each element that moves, memory is the bound on an H100. Other
  // cards have less arithmetic for their bandwidth.
  const double most = (size.is_half ? 105.0 : 90.0) / (architecture_ == 90 ? 1 : 2);
  return can_tile(size) && most * elements_for_a_product >= 1;
}

bool CudaTarget::prefers_an_epilogue(const GemmSize& size) const {
  const std::int64_t longest = (size.is_half ? 256 : 192) / (architecture_ == 90 ? 1 : 2);
  return uses_library(size) && can_tile(size) && size.k_size <= longest;
}

bool CudaTarget::uses_library(const GemmSize& size) const {
  return !size.is_tiled && pays_to_call(size) && !outruns_library(size) &&
         may_call(LibraryCall::of(size));
}

bool CudaTarget::uses_large_tiles(const GemmSize& size) const {
  return size.is_tiled || (can_tile(size) && !uses_library(size));
}

bool CudaTarget::uses_large_tiles(const OpDef& op, const Attrs& attrs, DType dtype) const {
  if (&op != &kConv || !library_takes(dtype)) return false;
  const auto& c = attrs.as<Convolution>();
  GemmSize size = gemm_of(c, dtype);
  size.is_im2col = size.is_im2col && !size.is_half;  // Small 16-bit ones are widened.
  return (c.groups == 1 || c.group_channels() > 1) && can_tile(size);
}

bool CudaTarget::reads_once(std::int64_t other_lines) const {
  return other_lines <= 128;  // They fit one tile.
}

std::int64_t CudaTarget::parts_in_epilogue(const GemmSize& size, std::int64_t given) const {
  // The kernel that combines the parts has few blocks, and takes longer with each.
  constexpr std::int64_t kMostParts = 512;
  constexpr double kCyclesForAPart = 6, kLaunchCycles = 4000, kElementsInACycle = 4;
  if (!uses_large_tiles(size) || parts_for(size) > 1) return 0;
  std::int64_t best = 0;
  double least =
      choose_large_tiles(size, false, *this).cycles + kLaunchCycles +
      static_cast<double>(size.rows * size.columns) / kElementsInACycle / multiprocessors_;
  for (std::int64_t parts = given > 0 ? given : 2; parts <= (given > 0 ? given : kMostParts);
       ++parts) {
    if (size.rows % parts != 0) continue;
    GemmSize cut = size;
    cut.batch = parts;
    cut.rows /= parts;
    const double cycles = choose_large_tiles(cut, true, *this).cycles +
                          (given > 0 ? 0 : kCyclesForAPart * static_cast<double>(parts));
    if (cycles < least) std::tie(best, least) = std::pair{parts, cycles};
  }
  return best;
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
  if (has_one_tap(c)) {
    const GemmSize own = gemm_of(c, dtype);
    return uses_library(own) || uses_large_tiles(own);
  }
  // cuDNN pads few channels with zeros, and multiplies those too.
  const bool is_narrow = c.groups == 1 && c.input.back() % 8 == 0 && c.input.back() < 64 &&
                         c.kernel.back() <= 128 && c.kind != Convolution::ConvKind::InputGradient;
  if (choice == "auto" && is_narrow && uses_large_tiles(kConv, c, dtype)) return false;
  // cuDNN takes two spatial axes here, and counts elements in an int.
  const bool suits = c.sliding.rank() <= 2 && elements < (std::int64_t{1} << 30);
  // cuDNN's repeatable kernels pay from about twice the size that cuBLASLt's do.
  const bool pays =
      pays_to_call(size) && size.batch * size.rows * size.columns >= (1 << 29) / size.k_size;
  return suits && (choice == "auto" ? pays : choice == "always") && may_call(LibraryCall::of(c));
}

bool CudaTarget::chains(const GemmSize& size) const {
  // Every block reads all the weights. With more of them, that takes longer than a launch does.
  return size.batch == 1 && size.rows > 1 && !size.is_tiled &&
         size.rows <= std::int64_t{4} * kChainRows * multiprocessors() && size.columns <= 256 &&
         size.k_size <= 1024 && size.columns * size.k_size <= 5000;
}

std::int64_t CudaTarget::parts_for(const GemmSize& size) const {
  if (uses_large_tiles(size)) {
    const std::int64_t tiles = size.batch * ceil_div(size.rows, 128) * ceil_div(size.columns, 128);
    const std::int64_t parts =
        std::min(2 * multiprocessors() / tiles, size.k_size / (size.is_half ? 512 : 256));
    return parts >= 4 ? parts : 1;
  }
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
