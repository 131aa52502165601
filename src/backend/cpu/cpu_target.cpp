#include "backend/cpu/cpu_target.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backend/cpu/gemm_bfloat16.h"
#include "backend/cpu/native.h"
#include "backend/cpu/vector_ops.h"
#include "compiler/schedule/chain_samples.h"
#include "core/thread_pool.h"
#include "ops/winograd.h"

namespace surefit::cpu {
namespace {

using std::int64_t;

// A sum is cut for at most this many threads however many there are, so results are the same for
// all.
constexpr int64_t kMostParts = 64;

int64_t power_of_two_in(int64_t number) {
  return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(number)));
}

/// Up to `wanted` parts that hold whole samples, or equal shares of one, if there are such.
int64_t aligned_parts(int64_t wanted, int64_t samples) {
  if (wanted >= samples) return samples * power_of_two_in(wanted / samples);
  // Powers of two have most in common with the parts of other sums.
  if (samples % power_of_two_in(wanted) == 0) return power_of_two_in(wanted);
  for (int64_t parts = wanted; 2 * parts > wanted; --parts) {
    if (samples % parts == 0) return parts;
  }
  return wanted;
}

class CpuTarget final : public Target, public ChainTarget {
 public:
  bool uses_library(const GemmSize& /*size*/) const override { return false; }

  bool uses_library(const OpDef& op, const Attrs& attrs, DType dtype) const override {
    if (&op != &kConv || dtype != DType::Float32) return false;
    const auto& c = attrs.as<Convolution>();
    return has_one_tap(c) || (fits_depthwise_kernel(c) && c.groups >= kPadding);
  }

  bool uses_winograd(const Convolution& c, bool is_bfloat16) const override {
    if (!fits_winograd(c) || (is_bfloat16 && best_bfloat16_unit() == BFloat16Unit::Amx))
      return false;
    // In products for each channel and filter. Transforms add a quarter to those of a tile, and
    // that of the kernel takes as long as so many tiles.
    constexpr int64_t kTilesForTheKernel = 32;
    const bool is_backwards = c.kind == Convolution::ConvKind::InputGradient;
    const int64_t places = element_count(is_backwards ? c.input : c.output(), 0, 3);
    return (winograd_tiles(c) + kTilesForTheKernel) * kWinogradPoints * 5 / 4 <= 9 * places;
  }

  // Smaller tensors stay in the second-level cache.
  bool recomputes(int64_t elements) const override { return elements >= 1 << 16; }

  bool widens_freely() const override { return true; }
  bool minds_scattered_loads() const override { return true; }

  // Parts let each thread sum the samples that it has at hand, if the result is small beside them.
  int64_t parts_for(const GemmSize& size) const override {
    constexpr int64_t kSmallResult = 1 << 15, kLargestResult = 1 << 17;
    const int64_t result = size.batch * size.rows * size.columns;
    if (result > kLargestResult) return 1;
    const int64_t wanted = size.k_size / (result <= kSmallResult ? 512 : 1024);
    return aligned_parts(std::clamp<int64_t>(wanted, 1, ceil_div(kMostParts, size.batch)),
                         size.samples);
  }

  int64_t parts_for(const ReductionSize& size) const override {
    const int64_t most = size.across_rows ? kMostParts : kMostParts / size.rows;
    const int64_t wanted = std::min({most, size.columns / 32, size.rows * size.columns / 32768});
    // Very long sums are cut for accuracy too.
    return std::max(wanted < 4 ? 1 : aligned_parts(wanted, size.samples), size.columns >> 20);
  }

  const ChainTarget* chain_target() const override { return this; }
  int64_t threads() const override { return thread_count(); }
  int64_t tasks_for(double cycles) const override {
    return cpu::tasks_for(cycles, std::numeric_limits<int>::max());
  }

  ChainFit fit_of(const Kernel& kernel) const override {
    if (kernel.kind == Kernel::Kind::Native) return fit_of_native(kernel);
    const auto [batch, rows, columns, k_size] = kernel.extents;
    const double cycles = static_cast<double>(batch * rows * columns) * 0.05 * kernel.body.size();
    if (kernel.kind == Kernel::Kind::Loop) {
      const int64_t unit = unit_of_loop(kernel);
      return {rows % unit == 0 ? rows / unit : 1, rows, cycles};
    }
    const double products = static_cast<double>(batch * rows * columns) *
                            static_cast<double>(k_size) / products_in_a_cycle(kernel);
    if (batch > 1) return {batch, batch, cycles + products};
    // Every piece packs the right operand. It may spend on that a small share of the arithmetic,
    // and what it saves: barriers, passes through memory, and the packing without a chain.
    constexpr double kCyclesToPack = 0.7, kCyclesToMove = 0.5, kCyclesOfABarrier = 3000;
    // Weights that no cache holds take longer, and so do those that are computed on the way.
    const int steps = (k_size * columns * 4 > 8 * kCachedBytes ? 2 : 1) +
                      (kernel.right[kernel.right.result].code == Instruction::Code::Load ? 0 : 1);
    const double packing = kCyclesToPack * static_cast<double>(steps * k_size * columns);
    const auto helpers = static_cast<double>(std::min(threads(), tasks_for(products)));
    const double allowed = 0.04 * products + kCyclesOfABarrier * helpers +
                           kCyclesToMove * static_cast<double>(rows * (k_size + columns));
    const double without =
        std::sqrt(helpers * static_cast<double>(rows) / static_cast<double>(columns));
    const auto most = static_cast<int64_t>(allowed / packing + std::min(without, helpers));
    return {rows, std::min(most, rows / 6), cycles + products};
  }

 private:
  static double products_in_a_cycle(const Kernel& kernel) {
    const bool has_tiles = kernel.multiplies_bfloat16 && best_bfloat16_unit() == BFloat16Unit::Amx;
    return static_cast<double>(gemm_tile().lanes) * (has_tiles ? 8 : 2);
  }
};

}  // namespace

const Target& cpu_target() {
  static const auto* const instance = new CpuTarget;  // Tensors may outlive static destructors.
  return *instance;
}

}  // namespace surefit::cpu
