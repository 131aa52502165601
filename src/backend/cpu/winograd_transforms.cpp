#include "backend/cpu/winograd_transforms.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int64_t;

constexpr Tag<float> kTag;
template <std::size_t kCount>
using Line = std::array<Floats, kCount>;

// Each transform along one axis.

struct FromInput {
  static constexpr int kIn = 4, kOut = 4;
  static HWY_INLINE Line<4> of(const Line<4>& x) {
    return {hn::Sub(x[0], x[2]), hn::Add(x[1], x[2]), hn::Sub(x[2], x[1]), hn::Sub(x[1], x[3])};
  }
};

struct ToOutput {
  static constexpr int kIn = 4, kOut = 2;
  static HWY_INLINE Line<2> of(const Line<4>& m) {
    return {hn::Add(m[0], hn::Add(m[1], m[2])), hn::Sub(hn::Sub(m[1], m[2]), m[3])};
  }
};

struct FromOutput {
  static constexpr int kIn = 2, kOut = 4;
  static HWY_INLINE Line<4> of(const Line<2>& y) {
    return {y[0], hn::Add(y[0], y[1]), hn::Sub(y[0], y[1]), hn::Neg(y[1])};
  }
};

struct FromTaps {
  static constexpr int kIn = 3, kOut = 4;
  static HWY_INLINE Line<4> of(const Line<3>& w) {
    const Floats ends = hn::Add(w[0], w[2]), half = splat(0.5F);
    return {w[0], hn::Mul(hn::Add(ends, w[1]), half), hn::Mul(hn::Sub(ends, w[1]), half), w[2]};
  }
};

struct ToTaps {
  static constexpr int kIn = 4, kOut = 3;
  static HWY_INLINE Line<3> of(const Line<4>& u) {
    const Floats half = splat(0.5F), middle = hn::Mul(hn::Add(u[1], u[2]), half);
    return {hn::Add(u[0], middle), hn::Mul(hn::Sub(u[1], u[2]), half), hn::Add(middle, u[3])};
  }
};

/// Applies a transform along both axes, from `get(row, column)` to `put(row, column, value)`.
template <class Transform, class Get, class Put>
HWY_INLINE void transform(const Get& get, const Put& put) {
  constexpr int kIn = Transform::kIn, kOut = Transform::kOut;
  std::array<Line<kOut>, kIn> columns;
#pragma GCC unroll 4
  for (int column = 0; column < kIn; ++column) {
    Line<kIn> line;
#pragma GCC unroll 4
    for (int row = 0; row < kIn; ++row) line[row] = get(row, column);
    columns[column] = Transform::of(line);
  }
#pragma GCC unroll 4
  for (int row = 0; row < kOut; ++row) {
    Line<kIn> line;
#pragma GCC unroll 4
    for (int column = 0; column < kIn; ++column) line[column] = columns[column][row];
    const Line<kOut> result = Transform::of(line);
#pragma GCC unroll 4
    for (int column = 0; column < kOut; ++column) put(row, column, result[column]);
  }
}

#define SUREFIT_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

/// Calls `visit(first)` for vectors that cover `count` elements. The last may overlap another.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  for (int64_t next = 0; next < count; next += kLanes) visit(std::min(next, count - kLanes));
}

/// Between one tile's places, from `corner` on, and its points. Bit `4 * row + column` of `present`
/// says whether a place is in the image.
template <class Transform, bool kAtEdge, class Element>
HWY_INLINE void transform_tile(float* points, int64_t pitch, Element* corner, int64_t down,
                               int64_t across, unsigned present, int64_t channels) {
  const auto is_there = [&](int row, int column) SUREFIT_INLINE_LAMBDA {
    return !kAtEdge || (present >> (4 * row + column) & 1U) != 0;
  };
  for_each_vector(channels, [&](int64_t channel) SUREFIT_INLINE_LAMBDA {
    Element* places = corner + channel;
    float* own = points + channel;
    // The next row of tiles is the first to touch these places, which may be in no cache.
    if constexpr (Transform::kIn != 3 && Transform::kOut != 3) {
      const Element* below = places + std::min(Transform::kIn, Transform::kOut) * down;
      for (const int64_t offset : {int64_t{0}, across, down, down + across})
        __builtin_prefetch(below + offset, 0, 2);
    }
    if constexpr (std::is_const_v<Element>) {
      transform<Transform>(
          [&](int row, int column) SUREFIT_INLINE_LAMBDA {
            return is_there(row, column) ? hn::LoadU(kTag, places + row * down + column * across)
                                         : hn::Zero(kTag);
          },
          [&](int /*row*/, int /*column*/, Floats value) SUREFIT_INLINE_LAMBDA {
            hn::StoreU(value, kTag, own);
            own += pitch;
          });
    } else {
      transform<Transform>(
          [&](int row, int column)
              SUREFIT_INLINE_LAMBDA { return hn::LoadU(kTag, own + (4 * row + column) * pitch); },
          [&](int row, int column, Floats value) SUREFIT_INLINE_LAMBDA {
            if (is_there(row, column))
              hn::StoreU(value, kTag, places + row * down + column * across);
          });
    }
  });
}

template <class Transform, class Element>
void transform_tiles(const PointMatrices& given, Element* first, const TiledImages& layout,
                     const Range& tiles, const Range& channels) {
  constexpr int kSide = std::min(Transform::kIn, Transform::kOut);
  const TiledImages images = layout;  // Copies, which the stores cannot be taken to change.
  const PointMatrices points = given;
  const int64_t count = channels.size(), down = images.width * images.channels;
  int64_t across = tiles.begin % images.tiles_across;
  int64_t line = tiles.begin / images.tiles_across % images.tiles_down;
  int64_t image = tiles.begin / images.tiles_across / images.tiles_down;
  for (int64_t i = 0, end = tiles.size(); i < end; ++i) {
    const int64_t row = 2 * line - images.above, column = 2 * across - images.before;
    Element* corner =
        first + ((image * images.height + row) * down + column * images.channels + channels.begin);
    float* own = points.first + i * points.stride;
    if (row >= 0 && column >= 0 && row + kSide <= images.height && column + kSide <= images.width) {
      transform_tile<Transform, false>(own, points.pitch, corner, down, images.channels, 0, count);
    } else {
      unsigned rows = 0, columns = 0;
      for (int k = 0; k < kSide; ++k) {
        rows |= row + k >= 0 && row + k < images.height ? 1U << (4 * k) : 0;
        columns |= column + k >= 0 && column + k < images.width ? 1U << k : 0;
      }
      transform_tile<Transform, true>(own, points.pitch, corner, down, images.channels,
                                      rows * columns, count);
    }
    if (++across < images.tiles_across) continue;
    across = 0;
    if (++line < images.tiles_down) continue;
    line = 0;
    ++image;
  }
}

void to_output(float* y, const PointMatrices& from, const TiledImages& images, const Range& tiles,
               const Range& channels) {
  transform_tiles<ToOutput>(from, y, images, tiles, channels);
}

void from_taps(float* points, int64_t pitch, const float* taps, int64_t count) {
  transform_tile<FromTaps, false>(points, pitch, taps, 3 * count, count, 0, count);
}

void to_taps(const PointMatrices& taps, const PointMatrices& from, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    transform_tile<ToTaps, false>(from.first + row * from.stride, from.pitch,
                                  taps.first + row * taps.stride, 3 * taps.pitch, taps.pitch, 0,
                                  columns);
  }
}

#undef SUREFIT_INLINE_LAMBDA

WinogradTransforms choose_transforms() {
  return {transform_tiles<FromInput, const float>, to_output,
          transform_tiles<FromOutput, const float>, from_taps, to_taps};
}

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_transforms);

WinogradTransforms winograd_transforms() { return HWY_DYNAMIC_DISPATCH(choose_transforms)(); }

}  // namespace surefit::cpu
#endif
