#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "io/image/pixels.h"

namespace surefit {
namespace {

// Weights are in fixed point, so that every machine gives the same pixels.
constexpr int kFractionBits = 22;
constexpr std::int32_t kHalf = 1 << (kFractionBits - 1);

std::uint8_t to_pixel(std::int32_t sum) { return std::clamp(sum >> kFractionBits, 0, 255); }

double triangle(double d) { return std::max(1 - d, 0.0); }

// Keys's, with a = -1/2.
double cubic(double d) {
  if (d < 1) return 1 + d * d * (1.5 * d - 2.5);
  return d < 2 ? -0.5 * (d - 1) * (d - 2) * (d - 2) : 0;
}

// For each pixel along one axis of the result, the weights of a run of pixels of the source.
class Filter {
 public:
  Filter(std::int64_t source, double start, double extent, std::int64_t target, bool bicubic) {
    const double scale = extent / static_cast<double>(target), widening = std::max(scale, 1.0);
    const double radius = bicubic ? 2 * widening : widening;
    std::vector<double> exact;
    for (std::int64_t i = 0; i < target; ++i) {
      const double centre = start + (static_cast<double>(i) + 0.5) * scale;
      const std::int64_t first = std::max<std::int64_t>(std::llround(centre - radius), 0);
      const std::int64_t end = std::min<std::int64_t>(std::llround(centre + radius), source);
      double total = 0;
      exact.clear();
      for (std::int64_t j = first; j < end; ++j) {
        const double distance = std::abs(static_cast<double>(j) + 0.5 - centre) / widening;
        total += exact.emplace_back(bicubic ? cubic(distance) : triangle(distance));
      }
      runs_.push_back({first, weights_.size(), exact.size()});
      for (const double weight : exact) {
        weights_.push_back(
            static_cast<std::int32_t>(std::lround(weight / total * (1 << kFractionBits))));
      }
    }
  }

  std::int64_t size() const { return static_cast<std::int64_t>(runs_.size()); }
  std::int64_t first(std::int64_t i) const { return runs_[i].first; }
  std::span<const std::int32_t> weights(std::int64_t i) const {
    return {weights_.data() + runs_[i].start, runs_[i].count};
  }

 private:
  struct Run {
    std::int64_t first;
    std::size_t start, count;  // In `weights_`.
  };
  std::vector<Run> runs_;
  std::vector<std::int32_t> weights_;
};

// `kCount` neighbouring bytes of the result, from those at `from` and every `stride` bytes on.
template <int kCount>
void mix(const std::uint8_t* from, std::int64_t stride, std::span<const std::int32_t> weights,
         std::uint8_t* to) {
  std::array<std::int32_t, kCount> sums{};
  sums.fill(kHalf);
  for (std::size_t tap = 0; tap < weights.size(); ++tap) {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) sums[i] += weights[tap] * from[tap * stride + i];
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) to[i] = to_pixel(sums[i]);
}

template <int kChannels>
void resize_rows(const std::uint8_t* from, const ImageShape& shape, const Filter& filter,
                 std::uint8_t* to) {
  for (std::int64_t y = 0; y < shape.height; ++y, from += shape.width * kChannels) {
    for (std::int64_t x = 0; x < filter.size(); ++x, to += kChannels) {
      mix<kChannels>(from + filter.first(x) * kChannels, kChannels, filter.weights(x), to);
    }
  }
}

void resize_width(const std::uint8_t* from, const ImageShape& shape, const Filter& filter,
                  std::uint8_t* to) {
  const auto rows = shape.channels == 1   ? resize_rows<1>
                    : shape.channels == 3 ? resize_rows<3>
                                          : resize_rows<4>;
  rows(from, shape, filter, to);
}

void resize_height(const std::uint8_t* from, const ImageShape& shape, const Filter& filter,
                   std::uint8_t* to) {
  constexpr int kBlock = 32;  // A fixed count, which the compiler vectorises.
  const std::int64_t stride = shape.width * shape.channels;
  for (std::int64_t y = 0; y < filter.size(); ++y, to += stride) {
    const std::uint8_t* row = from + filter.first(y) * stride;
    std::int64_t x = 0;
    for (; x + kBlock <= stride; x += kBlock)
      mix<kBlock>(row + x, stride, filter.weights(y), to + x);
    for (; x < stride; ++x) mix<1>(row + x, stride, filter.weights(y), to + x);
  }
}

}  // namespace

void resize(const std::uint8_t* from, const ImageShape& shape, Extent extent,
            const ImageShape& target, std::uint8_t* to, bool bicubic) {
  const Filter across(shape.width, extent.left, extent.width, target.width, bicubic);
  const Filter down(shape.height, extent.top, extent.height, target.height, bicubic);
  // A tall strip that is to become a wide one would be huge on the way, were it widened first.
  const bool width_first = shape.height <= target.height || shape.width >= target.width;
  const ImageShape halfway = width_first ? ImageShape{shape.height, target.width, shape.channels}
                                         : ImageShape{target.height, shape.width, shape.channels};
  const auto pixels = std::make_unique_for_overwrite<std::uint8_t[]>(halfway.bytes());
  if (width_first) {
    resize_width(from, shape, across, pixels.get());
    resize_height(pixels.get(), halfway, down, to);
  } else {
    resize_height(from, shape, down, pixels.get());
    resize_width(pixels.get(), halfway, across, to);
  }
}

}  // namespace surefit
