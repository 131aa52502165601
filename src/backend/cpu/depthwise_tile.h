#pragma once

// The vector code of depthwise convolutions. A tile is some places of one row, in all channels.

#include <array>
#include <cstdint>
#include <span>

namespace surefit::cpu {

/// Up to kLongestRun taps, such that place j of the tile meets tap t at input j + t. Offsets are in
/// elements, and may lie outside the image where an input is absent.
struct TapRun {
  static constexpr int kLongestRun = 3;
  std::int64_t input;   ///< Input 0.
  std::int64_t weight;  ///< Tap 0.
  int taps;
  unsigned absent;  ///< A bit for each input that is padding.
};

struct DepthwiseTile {
  std::int64_t channels;  ///< At least kPadding.
  std::int64_t places;    ///< One of kTilePlaces.
  /// The elements from each input, tap and place to the next.
  std::int64_t input_step, weight_step, place_step;
  std::span<const TapRun> runs;
  /// Memory that a later tile needs. It is fetched meanwhile, in order.
  struct Ahead {
    const float* first = nullptr;
    std::int64_t lines = 0;  ///< Cache lines for every kPadding channels.
  };
  std::array<Ahead, 2> ahead{};
};
constexpr std::array<std::int64_t, 5> kTilePlaces{8, 7, 5, 2, 1};

struct DepthwiseFunctions {
  /// Sets the tile's places.
  void (*slide)(const DepthwiseTile& tile, float* places, const float* inputs,
                const float* weights);
  /// Adds each tap's products of inputs and places to its sum.
  void (*correlate)(const DepthwiseTile& tile, float* sums, const float* inputs,
                    const float* places);
};

DepthwiseFunctions depthwise_functions();

}  // namespace surefit::cpu
