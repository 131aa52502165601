#include "backend/cpu/depthwise_tile.h"

#include <algorithm>
#include <array>

#include "backend/cpu/vector_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/depthwise_tile.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int64_t;

constexpr Tag<float> kTag;
template <int kCount>
using Vectors = std::array<Floats, kCount>;

/// Loads each input of a run once. With `kSums` it adds products to `taps`, and else to `places`.
template <bool kSums, int kPlaces, int kTaps, bool kAtEdge>
HWY_INLINE void multiply_run(Vectors<kPlaces>& places, Vectors<kTaps>& taps, const float* input,
                             int64_t step, unsigned absent) {
#pragma GCC unroll 10
  for (int i = 0; i < kPlaces + kTaps - 1; ++i, input += step) {
    if (kAtEdge && (absent >> i & 1U) != 0) continue;
    const Floats value = hn::LoadU(kTag, input);
#pragma GCC unroll 3
    for (int tap = 0; tap < kTaps; ++tap) {
      if (i < tap || i - tap >= kPlaces) continue;
      if constexpr (kSums) {
        taps[tap] = hn::MulAdd(value, places[i - tap], taps[tap]);
      } else {
        places[i - tap] = hn::MulAdd(value, taps[tap], places[i - tap]);
      }
    }
  }
}

template <bool kSums, int kPlaces, int kTaps, class Weight>
HWY_INLINE void take_run(const DepthwiseTile& tile, const TapRun& run, Vectors<kPlaces>& places,
                         const float* inputs, Weight* weights, int64_t repeated) {
  Vectors<kTaps> taps;
  Weight* first = weights + run.weight;
#pragma GCC unroll 3
  for (int tap = 0; tap < kTaps; ++tap)
    taps[tap] = kSums ? hn::Zero(kTag) : hn::LoadU(kTag, first + tap * tile.weight_step);
  const float* input = inputs + run.input;
  if (run.absent == 0) {
    multiply_run<kSums, kPlaces, kTaps, false>(places, taps, input, tile.input_step, 0);
  } else {
    multiply_run<kSums, kPlaces, kTaps, true>(places, taps, input, tile.input_step, run.absent);
  }
  if constexpr (kSums) {
#pragma GCC unroll 3
    for (int tap = 0; tap < kTaps; ++tap) {
      float* sum = first + tap * tile.weight_step;
      if (repeated > 0) taps[tap] = hn::IfThenZeroElse(hn::FirstN(kTag, repeated), taps[tap]);
      hn::StoreU(hn::Add(hn::LoadU(kTag, sum), taps[tap]), kTag, sum);
    }
  }
}

template <bool kSums, int kPlaces, class Place, class Weight>
void take_tile(const DepthwiseTile& given, Place* row, const float* inputs, Weight* weights) {
  const DepthwiseTile tile = given;  // A copy, which the stores cannot be taken to change.
  for (int64_t next = 0; next < tile.channels; next += kLanes) {
    // The last vector may overlap the one before it.
    const int64_t channel = std::min(next, tile.channels - kLanes);
    for (const auto& [first, lines] : tile.ahead) {
      for (int64_t line = 0; line < lines && next % kPadding == 0; ++line)
        __builtin_prefetch(first + next * lines + line * kPadding, 0, 2);
    }
    Vectors<kPlaces> places;
#pragma GCC unroll 8
    for (int j = 0; j < kPlaces; ++j)
      places[j] = kSums ? hn::LoadU(kTag, row + channel + j * tile.place_step) : hn::Zero(kTag);
    for (const TapRun& run : tile.runs) {
      const auto take = [&]<int kTaps>() HWY_ATTR __attribute__((always_inline)) {
        take_run<kSums, kPlaces, kTaps>(tile, run, places, inputs + channel, weights + channel,
                                        next - channel);
      };
      if (run.taps == 3) {
        take.template operator()<3>();
      } else if (run.taps == 2) {
        take.template operator()<2>();
      } else {
        take.template operator()<1>();
      }
    }
    if constexpr (!kSums) {
#pragma GCC unroll 8
      for (int j = 0; j < kPlaces; ++j)
        hn::StoreU(places[j], kTag, row + channel + j * tile.place_step);
    }
  }
}

template <bool kSums, std::size_t kChoice = 0, class Place, class Weight>
void take_any_tile(const DepthwiseTile& tile, Place* row, const float* inputs, Weight* weights) {
  if constexpr (kTilePlaces[kChoice] > 1) {
    if (tile.places != kTilePlaces[kChoice])
      return take_any_tile<kSums, kChoice + 1>(tile, row, inputs, weights);
  }
  take_tile<kSums, kTilePlaces[kChoice]>(tile, row, inputs, weights);
}

void slide(const DepthwiseTile& tile, float* places, const float* inputs, const float* weights) {
  take_any_tile<false>(tile, places, inputs, weights);
}

void correlate(const DepthwiseTile& tile, float* sums, const float* inputs, const float* places) {
  take_any_tile<true>(tile, places, inputs, sums);
}

DepthwiseFunctions choose_depthwise() { return {slide, correlate}; }

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_depthwise);

DepthwiseFunctions depthwise_functions() { return HWY_DYNAMIC_DISPATCH(choose_depthwise)(); }

}  // namespace surefit::cpu
#endif
