// A call of kernels/depthwise.cuh.

#include <algorithm>

#include "backend/cuda/codegen/writers.h"
#include "core/dtypes.h"
#include "ops/convolution.h"

namespace surefit::cuda {
namespace {

using ConvKind = Convolution::ConvKind;
using std::int64_t;

/// The runs of channels in a slab: whole sectors of memory, if they divide the channels.
int64_t lanes_for(int64_t runs) {
  const int64_t unit = runs % 8 == 0 ? 8 : 1;
  int64_t lanes = std::min<int64_t>(runs, 32);
  while (runs % lanes != 0) lanes -= unit;
  return lanes;
}

/// The length, of those that cut `rows` into even bands, with the lowest cost.
template <class Cost>
int64_t best_band(int64_t rows, const Cost& cost) {
  int64_t best = rows;
  for (int64_t count = 2; count <= std::min<int64_t>(rows, 64); ++count) {
    if (cost(ceil_div(rows, count)) < cost(best)) best = ceil_div(rows, count);
  }
  return best;
}

/// How the threads share a convolution, in the terms of depthwise.cuh.
class Sharing {
 public:
  Sharing(const Convolution& c, DType dtype)
      : c_(c),
        s_(c.sliding),
        is_half_(is_half(dtype)),
        taps_(element_count(s_.taps)),
        ages_(ceil_div(s_.taps[0], s_.strides[0])),
        steps_(s_.count[0]),
        run_(taps_ <= 9 && c.groups % 2 == 0 ? 2 : 1) {
    int64_t width = s_.count[1];
    if (c.kind == ConvKind::InputGradient) {
      steps_ = ceil_div(s_.before[0] + c.input[1], s_.strides[0]) - s_.before[0] / s_.strides[0];
      width = s_.before[1] % s_.strides[1] + c.input[2];
      tile_ = s_.strides[1];
    }
    // A wider tile loads less for each product, unless much of it lies past the row's end.
    const auto cost = [&](int64_t tile) { return ceil_div(width, tile) * (tile + 1); };
    const int64_t unit = tile_, most_registers = needs_all_registers() ? 200 : 112;
    for (int64_t tile = 2 * unit; tile <= 8 && registers(tile) <= most_registers; tile += unit) {
      if (cost(tile) <= cost(tile_)) tile_ = tile;
    }
    tiles_ = ceil_div(width, tile_);
  }

  int64_t run() const { return run_; }
  int64_t tile() const { return tile_; }
  bool needs_all_registers() const { return taps_ > 32; }

  int64_t blocks(int64_t band) const {
    const int64_t threads = c_.input[0] * ceil_div(steps_, band) * tiles_ * (c_.groups / run_);
    return ceil_div(threads, kBlockThreads);
  }

  /// Short bands make more threads, but each starts with steps that end no row.
  int64_t band_for(const CudaTarget& target) const {
    constexpr int64_t kCyclesOfALoad = 700;
    // A scheduler has two warps of each block, and a multiprocessor has two blocks at a time.
    const auto step_of = [&](int64_t together) {
      return std::max(2 * together * run_ * tile_ * (taps_ + 6), kCyclesOfALoad);
    };
    return best_band(steps_, [&](int64_t band) {
      const int64_t each = ceil_div(blocks(band), target.multiprocessors());
      return (each / 2 * step_of(2) + each % 2 * step_of(1)) *
             (std::min(band + ages_ - 1, steps_) + 2);
    });
  }

  /// For the kernel's gradient, in which so many workers share a part.
  int64_t band_of_part(int64_t workers) const {
    const int64_t rows = rows_of_a_part(c_);
    return best_band(rows, [&](int64_t band) {
      return ceil_div(ceil_div(rows, band) * tiles_, workers) * (2 * band + ages_ + 1);
    });
  }

 private:
  /// Those that hold taps, sums and loaded rows.
  int64_t registers(int64_t tile) const {
    const int64_t down = s_.strides[0], across = s_.strides[1];
    const bool is_backwards = c_.kind == ConvKind::InputGradient;
    const int64_t span =
        is_backwards ? (tile + s_.taps[1] - 1) / across : (tile - 1) * across + s_.taps[1];
    const int64_t rows =
        is_backwards ? ages_ * down : ages_ + (c_.kind == ConvKind::Output ? 0 : 1);
    // Beside the rows that are on their way, a float32 row stays whole while it is used.
    return run_ * (taps_ + rows * tile + ((is_backwards ? 1 : down) + (is_half_ ? 0 : 1)) * span);
  }

  const Convolution& c_;
  const Sliding& s_;
  bool is_half_;
  int64_t taps_, ages_, steps_, run_;
  int64_t tile_ = 1, tiles_ = 1;
};

}  // namespace

void write_depthwise(Source& source, const Kernel& kernel, const CudaTarget& target,
                     bool /*tf32*/) {
  const auto& c = kernel.attrs.as<Convolution>();
  const Sliding& s = c.sliding;
  const DType dtype = source.type_of(kernel.inputs[0]).dtype;
  const Sharing sharing(c, dtype);
  const bool sums = c.kind == ConvKind::KernelGradient;
  const int64_t lanes = lanes_for(c.groups / sharing.run());
  const int64_t band =
      sums ? sharing.band_of_part(kBlockThreads / lanes) : sharing.band_for(target);

  source.include("depthwise.cuh");
  if (sums)
    source.need_shared_bytes(kBlockThreads *
                             std::min<int64_t>(element_count(s.taps) * sharing.run(), 32) * 4);
  if (sharing.needs_all_registers()) source.need_all_registers();
  source.add_part(
      sums ? depthwise_parts(c) * c.groups / sharing.run() / lanes : sharing.blocks(band), [&] {
        std::string pointers = source.pointer(kernel.outputs[0]);
        for (const int slot : kernel.inputs) pointers += ", " + source.pointer(slot);
        source.line("const Depthwise<{}, {}, {}, {}, {}, {}, {}> depthwise{{{}}};",
                    memory_type(dtype), s.taps[0], s.taps[1], s.strides[0], s.strides[1],
                    sharing.run(), sharing.tile(),
                    source.list({c.input[0], c.input[1], c.input[2], c.groups, s.count[0],
                                 s.count[1], s.before[0], s.before[1], band}));
        if (sums) {
          source.line("depthwise.kernel_gradient({}, {}, block, shared);", pointers,
                      source.list({rows_of_a_part(c), lanes}));
        } else {
          source.line("depthwise.{}({}, block);",
                      c.kind == ConvKind::Output ? "output" : "input_gradient", pointers);
        }
      });
}

}  // namespace surefit::cuda
