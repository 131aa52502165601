// The kernels of ops/winograd.h. A task transforms a block of tiles, multiplies each point's matrix
// on the GEMM's register tile, and transforms the products back while they are in its cache.

#include "ops/winograd.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/gemm_tile.h"
#include "backend/cpu/native.h"
#include "backend/cpu/winograd_transforms.h"

namespace surefit::cpu {
namespace {

using ConvKind = Convolution::ConvKind;
using std::int64_t;
using Offsets = std::vector<int64_t>;

// With up to so many channels and filters together, a few tiles' points fit the first-level cache.
constexpr int64_t kNarrow = 64;

/// Channels or filters in nearly equal blocks, of which none is narrower than a vector.
class Blocks {
 public:
  static constexpr int64_t kUsual = 64;

  explicit Blocks(int64_t size)
      : size_(size), count_(ceil_div(size - size % kWinogradWidth, kUsual)) {}

  int64_t count() const { return count_; }
  /// In whole vectors.
  int64_t widest() const {
    return std::min(kUsual + kWinogradWidth, round_up(size_, kWinogradWidth));
  }
  /// The last one has the remainder.
  Range operator[](int64_t block) const {
    return {block * kUsual, block + 1 < count_ ? (block + 1) * kUsual : size_};
  }

 private:
  int64_t size_, count_;
};

Offsets multiples(int64_t count, int64_t step) {
  Offsets offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

/// `rows` must be whole register tiles. The matrices are an odd number of cache lines apart, so
/// that the points spread over a cache's sets.
PointMatrices matrices_in(Scratch& scratch, int64_t rows, int64_t stride) {
  const int64_t pitch = (ceil_div(rows * stride, 16) | 1) * 16;
  return {scratch.reserve<float>(kWinogradPoints * pitch), pitch, stride};
}

TiledImages tiles_of(const Convolution& c, bool of_input) {
  const Shape shape = of_input ? c.input : c.output();
  const Sliding& s = c.sliding;
  return {shape[1],
          shape[2],
          shape[3],
          ceil_div(s.count[0], 2),
          ceil_div(s.count[1], 2),
          of_input ? s.before[0] : 0,
          of_input ? s.before[1] : 0};
}

double cycles_of(const Convolution& c) {
  const int64_t channels = c.kernel[2], filters = c.kernel[3];
  const int64_t products = kWinogradPoints * channels * filters / (2 * gemm_tile().lanes);
  return static_cast<double>(winograd_tiles(c)) *
         static_cast<double>(products + 3 * (channels + filters));
}

/// Whether the transformed kernel stays in a core's cache.
bool has_small_kernel(const Convolution& c) {
  return kWinogradPoints * c.kernel[2] * c.kernel[3] * 4 <= 2 * kCachedBytes;
}

class Winograd : public Routine {
 protected:
  explicit Winograd(const Kernel& kernel)
      : c_(kernel.attrs.as<Convolution>()),
        pieces_(kernel.pieces),
        inputs_(kernel.inputs),
        result_(kernel.outputs[0]),
        channels_(c_.kernel[c_.kind == ConvKind::InputGradient ? 3 : 2]),
        filters_(c_.kernel[c_.kind == ConvKind::InputGradient ? 2 : 3]),
        filter_blocks_(filters_) {}

  const float* input(int which, const Bindings& bindings) const {
    return static_cast<const float*>(bindings.addresses[inputs_[which]]);
  }
  float* result(const Bindings& bindings) const {
    return static_cast<float*>(bindings.addresses[result_]);
  }
  int64_t width_of(const Range& filters) const { return round_up(filters.size(), tile_.lanes); }

  /// A transformed kernel holds each block of filters point by point, packed for the GEMM's tile.
  int64_t packed_offset(const Range& filters, int64_t point) const {
    return (filters.begin * kWinogradPoints + point * width_of(filters)) * channels_;
  }

  Convolution c_;
  Pieces pieces_;
  std::vector<int> inputs_;
  int result_;
  int64_t channels_, filters_;
  Blocks filter_blocks_;
  GemmTile tile_ = gemm_tile();
  WinogradTransforms transforms_ = winograd_transforms();
};

class KernelTransform final : public Winograd {
 public:
  explicit KernelTransform(const Kernel& kernel)
      : Winograd(kernel),
        is_backwards_(c_.kind == ConvKind::InputGradient),
        of_channels_(multiples(channels_, is_backwards_ ? 1 : filters_)),
        of_filters_(multiples(filters_, is_backwards_ ? channels_ : 1)) {
    cycles_ = static_cast<double>(kWinogradPoints * channels_ * filters_);
    tasks_ = tasks_for(cycles_, filter_blocks_.count() * ceil_div(channels_, kDepth));
  }

  void run(int task, const Bindings& bindings) const override {
    thread_local Scratch scratch;
    auto* taps = scratch.reserve<float>(9 * kDepth * tile_.columns);
    const int64_t slices = ceil_div(channels_, kDepth);
    const Range own = share_of(filter_blocks_.count() * slices, tasks_, task);
    for (int64_t item = own.begin; item < own.end; ++item) {
      const Range filters = filter_blocks_[item / slices];
      const int64_t first = item % slices * kDepth, depth = std::min(kDepth, channels_ - first);
      for_pieces(filters, tile_.columns, [&](const Range& panel) {
        const int64_t count = depth * width_of(panel);
        for (int64_t tap = 0; tap < 9; ++tap) {
          const float* matrix =
              input(0, bindings) + (is_backwards_ ? 8 - tap : tap) * channels_ * filters_;
          tile_.pack(taps + tap * count, {matrix, &of_filters_[panel.begin], &of_channels_[first]},
                     panel.size(), depth);
        }
        float* packed = result(bindings) + packed_offset(filters, 0) +
                        (panel.begin - filters.begin) * channels_ + first * width_of(panel);
        transforms_.from_taps(packed, width_of(filters) * channels_, taps, count);
      });
    }
  }

 private:
  static constexpr int64_t kDepth = 33;
  bool is_backwards_;
  Offsets of_channels_, of_filters_;
};

class Output final : public Winograd {
 public:
  explicit Output(const Kernel& kernel)
      : Winograd(kernel),
        tiles_(winograd_tiles(c_)),
        streams_(!has_small_kernel(c_)),
        unit_(tile_.rows_for(filters_)),
        block_(streams_                          ? 3 * kTileRows
               : channels_ + filters_ <= kNarrow ? unit_
                                                 : kTileRows),
        x_(tiles_of(c_, true)),
        y_(tiles_of(c_, false)),
        rows_(multiples(block_, channels_)),
        ks_(multiples(channels_, 1)) {
    cycles_ = cycles_of(c_);
    tasks_ = tasks_for(pieces_, cycles_, ceil_div(tiles_, 6) * filter_blocks_.count());
    // Tasks that share tiles each transform them, so they do that only if there are few.
    while (pieces_.count == 0 && tiles_ * filter_parts_ < tasks_ * block_ * 2 / 3 &&
           tasks_ % (2 * filter_parts_) == 0 && filter_blocks_.count() % (2 * filter_parts_) == 0) {
      filter_parts_ *= 2;
    }
  }

  void run(int task, const Bindings& bindings) const override {
    thread_local Scratch inputs, products;
    const Range own = task_share(pieces_, tiles_, tasks_ / filter_parts_, task / filter_parts_, 2);
    if (own.size() == 0) return;
    const Range blocks = share_of(filter_blocks_.count(), filter_parts_, task % filter_parts_);
    const int64_t even = round_up(ceil_div(own.size(), ceil_div(own.size(), block_)), unit_);
    for_pieces(own, even, [&](const Range& tiles) {
      const PointMatrices left = matrices_in(inputs, block_, channels_);
      transforms_.from_input(left, input(0, bindings), x_, tiles, {0, channels_});
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        const Range filters = filter_blocks_[block];
        const PointMatrices sums = matrices_in(products, round_up(block_, 8), width_of(filters));
        multiply(sums, left, input(1, bindings), tiles.size(), filters);
        transforms_.to_output(result(bindings), sums, y_, tiles, filters);
      }
    });
  }

 private:
  void multiply(const PointMatrices& sums, const PointMatrices& left, const float* kernel,
                int64_t tiles, const Range& filters) const {
    if (!streams_) {
      return tile_.multiply_batch(
          sums.first, false, {left.first, rows_.data(), ks_.data()},
          {kernel + packed_offset(filters, 0)}, tiles, filters.size(), channels_,
          {kWinogradPoints, left.pitch, channels_ * sums.stride, sums.pitch});
    }
    thread_local Lookahead ahead;
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      ahead.clear();
      ahead.add(kernel + packed_offset(filters, point + 1), 4 * channels_ * sums.stride);
      tile_.multiply(sums.first + point * sums.pitch, false,
                     {left.first + point * left.pitch, rows_.data(), ks_.data()},
                     {kernel + packed_offset(filters, point)}, tiles, filters.size(), channels_,
                     ahead, ahead.size());
    }
  }

  int64_t tiles_;
  bool streams_;          // The kernel does not stay in a cache, so more tiles share its reading.
  int64_t unit_, block_;  // The tiles that are multiplied together, and transformed together.
  TiledImages x_, y_;
  Offsets rows_, ks_;
  int64_t filter_parts_ = 1;
};

class KernelGradient final : public Winograd {
 public:
  explicit KernelGradient(const Kernel& kernel)
      : Winograd(kernel),
        channel_blocks_(channels_),
        blocks_(channel_blocks_.count() * filter_blocks_.count()),
        depth_(channels_ + filters_ <= kNarrow / 2 ? kFewTiles : kManyTiles),
        x_(tiles_of(c_, true)),
        y_(tiles_of(c_, false)),
        rows_(multiples(channel_blocks_.widest(), 1)),
        ks_(multiples(depth_, channel_blocks_.widest())) {
    cycles_ = cycles_of(c_);
    tasks_ = tasks_for(pieces_, cycles_, c_.parts * blocks_);
  }

  void run(int task, const Bindings& bindings) const override {
    const Range own = task_share(pieces_, c_.parts * blocks_, tasks_, task);
    for (int64_t item = own.begin; item < own.end; ++item) {
      const int64_t block = item % blocks_;
      sum_block(item / blocks_, channel_blocks_[block / filter_blocks_.count()],
                filter_blocks_[block % filter_blocks_.count()], bindings);
    }
  }

 private:
  static constexpr int64_t kFewTiles = 12, kManyTiles = 48;

  void sum_block(int64_t part, const Range& channels, const Range& filters,
                 const Bindings& bindings) const {
    thread_local Scratch inputs, outputs, totals;
    const PointMatrices left = matrices_in(inputs, depth_, channel_blocks_.widest());
    const PointMatrices right = matrices_in(outputs, depth_, width_of(filters));
    const PointMatrices sums =
        matrices_in(totals, round_up(channels.size(), kTileRows), width_of(filters));
    const Range own = share_of(winograd_tiles(c_), c_.parts, part);
    if (own.size() == 0) std::fill_n(sums.first, kWinogradPoints * sums.pitch, 0.0F);
    for_pieces(own, depth_, [&](const Range& tiles) {
      transforms_.from_input(left, input(0, bindings), x_, tiles, channels);
      transforms_.from_output(right, input(1, bindings), y_, tiles, filters);
      tile_.multiply_batch(sums.first, tiles.begin > own.begin,
                           {left.first, rows_.data(), ks_.data()}, {right.first, right.stride},
                           channels.size(), filters.size(), tiles.size(),
                           {kWinogradPoints, left.pitch, right.pitch, sums.pitch});
    });
    const int64_t size = channels_ * filters_;
    float* corner = result(bindings) + 9 * part * size + channels.begin * filters_ + filters.begin;
    transforms_.to_taps({corner, size, filters_}, sums, channels.size(), filters.size());
  }

  Blocks channel_blocks_;
  int64_t blocks_;  // Of a part's result.
  int64_t depth_;   // The tiles that are transformed together.
  TiledImages x_, y_;
  Offsets rows_, ks_;
};

}  // namespace

std::unique_ptr<Routine> make_winograd(const Kernel& kernel, const std::vector<Slot>& /*slots*/) {
  if (kernel.op == &kWinogradKernel) return std::make_unique<KernelTransform>(kernel);
  if (kernel.attrs.as<Convolution>().kind == ConvKind::Output)
    return std::make_unique<Output>(kernel);
  return std::make_unique<KernelGradient>(kernel);
}

ChainFit fit_of_winograd(const Kernel& kernel) {
  const auto& c = kernel.attrs.as<Convolution>();
  const int64_t batch = c.input[0];
  if (c.kind == ConvKind::KernelGradient) return {std::gcd(batch, c.parts), batch, cycles_of(c)};
  // A piece reads the whole kernel, which takes many tiles to pay for unless that is small.
  return {batch, winograd_tiles(c) / (has_small_kernel(c) ? 12 : 48), cycles_of(c), 1};
}

}  // namespace surefit::cpu
