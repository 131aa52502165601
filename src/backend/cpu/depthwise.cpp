// Depthwise convolutions in their three directions, row by row. Taps that are a stride apart meet
// the same inputs, one place later. So every direction and stride comes to runs of such taps.

#include <algorithm>
#include <numeric>

#include "backend/cpu/depthwise_tile.h"
#include "backend/cpu/lookahead.h"
#include "backend/cpu/native.h"
#include "ops/convolution.h"

namespace surefit::cpu {
namespace {

using ConvKind = Convolution::ConvKind;
using std::int64_t;

double cycles_of(const Convolution& c) {
  return static_cast<double>(element_count(c.output()) * element_count(c.sliding.taps)) * 0.08 +
         static_cast<double>(element_count(c.input)) * 0.3;
}

class Depthwise final : public Routine {
 public:
  Depthwise(const Kernel& kernel, const std::vector<Slot>& slots)
      : c_(kernel.attrs.as<Convolution>()),
        s_(c_.sliding),
        pieces_(kernel.pieces),
        is_backwards_(c_.kind == ConvKind::InputGradient),
        read_(is_backwards_ ? c_.output() : c_.input),
        tiled_(is_backwards_ ? c_.input : c_.output()),
        input_(kernel.inputs[is_backwards_ ? 1 : 0]),
        other_(kernel.inputs[is_backwards_ ? 0 : 1]),
        result_(kernel.outputs[0]),
        units_(c_.kind == ConvKind::KernelGradient ? depthwise_parts(c_) : tiled_[0] * tiled_[1]) {
    const auto streams = [&](int slot) {
      return slots[slot].role != Slot::Role::Local && slots[slot].type.bytes() > 8 * kCachedBytes;
    };
    input_streams_ = streams(input_);
    places_stream_ = streams(c_.kind == ConvKind::KernelGradient ? other_ : result_);
    cycles_ = cycles_of(c_);
    tasks_ = tasks_for(pieces_, cycles_, units_);
    for (int64_t phase = 0; phase < (is_backwards_ ? s_.strides[1] : 1); ++phase) cut_row(phase);
  }

  void run(int task, const Bindings& bindings) const override {
    const Range units = task_share(pieces_, units_, tasks_, task);
    const auto* input = static_cast<const float*>(bindings.addresses[input_]);
    const auto* other = static_cast<const float*>(bindings.addresses[other_]);
    auto* result = static_cast<float*>(bindings.addresses[result_]);
    if (c_.kind != ConvKind::KernelGradient) {
      return for_each_tile(units, input, result, [&](const DepthwiseTile& tile, int64_t place) {
        functions_.slide(tile, result + place, input, other);
      });
    }
    const int64_t size = element_count(c_.kernel), rows = rows_of_a_part(c_);
    for (int64_t part = units.begin; part < units.end; ++part) {
      float* sums = result + part * size;
      std::fill_n(sums, size, 0.0F);
      for_each_tile({part * rows, std::min((part + 1) * rows, tiled_[0] * tiled_[1])}, input, other,
                    [&](const DepthwiseTile& tile, int64_t place) {
                      functions_.correlate(tile, sums, input, other + place);
                    });
    }
  }

 private:
  /// A tile of any row, with the runs of one row of taps.
  struct Tile {
    int64_t column, places;
    std::vector<TapRun> runs;
  };

  /// Backwards, the places of a tile are a stride apart, and those of one `phase` have the same
  /// taps.
  void cut_row(int64_t phase) {
    const int64_t step = is_backwards_ ? s_.strides[1] : 1;
    const int64_t count = ceil_div(std::max<int64_t>(tiled_[2] - phase, 0), step);
    for (int64_t done = 0; done < count; done += tiles_.back().places) {
      const int64_t left = count - done;
      const auto* even = std::ranges::find_if(
          kTilePlaces, [&](int64_t places) { return places > 2 && left % places == 0; });
      const auto* longest =
          std::ranges::find_if(kTilePlaces, [&](int64_t places) { return places <= left; });
      Tile& tile = tiles_.emplace_back(
          Tile{phase + done * step, *(even != kTilePlaces.end() ? even : longest), {}});
      find_runs(tile);
    }
  }

  void find_runs(Tile& tile) const {
    const int64_t stride = s_.strides[1];
    for (int64_t first = 0; first < std::min(stride, s_.taps[1]); ++first) {
      if (is_backwards_ && (tile.column + s_.before[1]) % stride != first) continue;
      const int64_t count = ceil_div(s_.taps[1] - first, stride);
      for_pieces({0, count}, TapRun::kLongestRun, [&](const Range& taps) {
        // Backwards, a later input meets an earlier tap.
        const int64_t tap = first + (is_backwards_ ? taps.end - 1 : taps.begin) * stride;
        const int64_t column = is_backwards_ ? (tile.column + s_.before[1] - tap) / stride
                                             : tile.column * stride + tap - s_.before[1];
        TapRun run{column * c_.groups, tap * c_.groups, static_cast<int>(taps.size()), 0};
        for (int64_t i = 0; i < tile.places + taps.size() - 1; ++i) {
          const int64_t at = column + i * (is_backwards_ ? 1 : stride);
          if (at < 0 || at >= read_[2]) run.absent |= 1U << i;
        }
        tile.runs.push_back(run);
      });
    }
  }

  /// Calls `visit(tile, its first element)` for the tiles of these rows of the batch.
  template <class Visit>
  void for_each_tile(const Range& rows, const float* input, const float* places,
                     const Visit& visit) const {
    constexpr int kMostTaps = 9;
    const int64_t channels = c_.groups, pace = s_.strides[1] * channels;
    std::array<TapRun, std::size_t{kMostTaps} * kMostTaps> runs;  // NOLINT(*-member-init)
    std::array<std::pair<int64_t, int64_t>, kMostTaps> starts;    // Of the input and the weights.
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t image = row / tiled_[1], own = row % tiled_[1];
      std::size_t downs = 0;
      for (int64_t down = 0; down < s_.taps[0]; ++down) {
        const int64_t reach = own + s_.before[0] - down;
        if (is_backwards_ && reach % s_.strides[0] != 0) continue;
        const int64_t at =
            is_backwards_ ? reach / s_.strides[0] : own * s_.strides[0] + down - s_.before[0];
        if (at < 0 || at >= read_[1]) continue;
        starts[downs++] = {(image * read_[1] + at) * read_[2] * channels,
                           down * s_.taps[1] * channels};
      }
      // The tiles share out the fetching of what the next row is the first to touch.
      const float* next_inputs = input +
                                 (downs > 0 ? starts[is_backwards_ ? 0 : downs - 1].first : 0) +
                                 read_[2] * channels;
      const float* next_places = places + (row + 1) * tiled_[2] * channels;
      for (const Tile& tile : tiles_) {
        const int64_t strides = s_.strides[0] * s_.strides[1];
        const int64_t inputs = !input_streams_ ? 0
                               : is_backwards_ ? ceil_div(tile.places, s_.strides[1])
                                               : tile.places * strides;
        std::size_t count = 0;
        for (const auto& [start, weight] : std::span(starts.data(), downs)) {
          for (const TapRun& run : tile.runs)
            runs[count++] = {start + run.input, weight + run.weight, run.taps, run.absent};
        }
        visit(DepthwiseTile{channels,
                            tile.places,
                            is_backwards_ ? channels : pace,
                            is_backwards_ ? -pace : pace,
                            is_backwards_ ? pace : channels,
                            std::span(runs.data(), count),
                            {{{next_inputs, inputs},
                              {next_places, places_stream_ ? tile.places : 0}}}},
              (row * tiled_[2] + tile.column) * channels);
        next_inputs += inputs * channels;
        next_places += tile.places * channels;
      }
    }
  }

  Convolution c_;
  const Sliding& s_;
  Pieces pieces_;
  bool is_backwards_;
  Shape read_, tiled_;  // The images that taps meet, and those that tiles are of.
  int input_, other_, result_;
  int64_t units_;                                       // Rows, or parts of the kernel's gradient.
  bool input_streams_ = false, places_stream_ = false;  // They are likely to be in no cache.
  std::vector<Tile> tiles_;
  DepthwiseFunctions functions_ = depthwise_functions();
};

}  // namespace

std::unique_ptr<Routine> make_depthwise(const Kernel& kernel, const std::vector<Slot>& slots) {
  return std::make_unique<Depthwise>(kernel, slots);
}

ChainFit fit_of_depthwise(const Kernel& kernel) {
  const auto& c = kernel.attrs.as<Convolution>();
  const int64_t batch = c.input[0];
  if (c.kind != ConvKind::KernelGradient)
    return {batch, batch, cycles_of(c), c.kind == ConvKind::Output ? 1 : 0};
  const int64_t parts = depthwise_parts(c);
  const bool are_equal = batch * c.sliding.count[0] % parts == 0;
  return {are_equal ? std::gcd(batch, parts) : 1, batch, cycles_of(c)};
}

}  // namespace surefit::cpu
