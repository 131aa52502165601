// Samples do not depend on one another, so a task takes its samples through every time step with
// no barrier. It packs the recurrent kernel once, and runs each step's GEMM on the tiled kernel.

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "backend/cpu/cell_rows.h"
#include "backend/cpu/gemm_tile.h"
#include "backend/cpu/lookahead.h"
#include "backend/cpu/native.h"
#include "core/thread_pool.h"

namespace surefit::cpu {
namespace {

using std::int64_t;

// Samples, units and k in a block. A block of the kernel and the gates of a block of samples
// together fit the second-level cache.
constexpr int64_t kBlockSamples = 4 * kTileRows;
constexpr int64_t kBlockUnits = 64;
constexpr int64_t kBlockK = 256;
// Between the gates of a block's GEMM. Not a multiple of 4 KiB, which caches confuse.
constexpr int64_t kGateSpacing = (kBlockSamples + 4) * kBlockUnits;

/// Matrices [K, units], packed so that any block of units of any of these groups can be
/// multiplied. They are given side by side, or else one below the other.
class PackedMatrix {
 public:
  PackedMatrix(int64_t k_range, int64_t groups, int64_t units, bool side_by_side)
      : k_size_(k_range),
        groups_(groups),
        units_(units),
        padded_(round_up(units, tile_.lanes)),
        group_stride_(side_by_side ? units : k_range * units),
        row_stride_(side_by_side ? groups * units : units) {
    std::iota(counting_.begin(), counting_.end(), 0);
    for (int64_t k = 0; k < kBlockK; ++k) row_starts_[k] = k * row_stride_;
  }

  /// Lasts until this thread packs another.
  const float* pack(const float* matrix) const {
    thread_local Scratch scratch;
    auto* packed = scratch.reserve<float>(floats());
    for (int64_t group = 0; group < groups_; ++group) {
      for_pieces({0, units_}, kBlockUnits, [&](const Range& units) {
        for_pieces({0, k_size_}, kBlockK, [&](const Range& k_range) {
          const float* corner =
              matrix + group * group_stride_ + k_range.begin * row_stride_ + units.begin;
          tile_.pack(packed + offset_of(group, units, k_range),
                     {corner, counting_.data(), row_starts_.data()}, units.size(), k_range.size());
        });
      });
    }
    return packed;
  }

  /// Row i of the left operand is at `left + starts[i]`. The result's rows are `stride(units)`
  /// apart. Each part of the matrix fetches its share of `ahead`.
  void multiply(float* result, const float* left, const int64_t* starts, int64_t rows,
                const float* packed, int64_t group, const Range& units, Lookahead& ahead) const {
    for_pieces({0, k_size_}, kBlockK, [&](const Range& k_range) {
      const int64_t first = offset_of(group, units, k_range);
      tile_.multiply(result, k_range.begin > 0, {left + k_range.begin, starts, counting_.data()},
                     {packed + first}, rows, units.size(), k_range.size(), ahead,
                     ahead.size() * k_range.size() * stride(units) / (floats() - first));
    });
  }

  int64_t floats() const { return groups_ * padded_ * k_size_; }
  int64_t stride(const Range& units) const { return round_up(units.size(), tile_.lanes); }

 private:
  int64_t offset_of(int64_t group, const Range& units, const Range& k_range) const {
    return units.begin * groups_ * k_size_ + group * stride(units) * k_size_ +
           k_range.begin * stride(units);
  }

  GemmTile tile_ = gemm_tile();
  int64_t k_size_, groups_, units_, padded_, group_stride_, row_stride_;
  std::array<int64_t, kBlockK> counting_{}, row_starts_{};
};

class OverTime : public Routine {
 protected:
  /// Rows of the GEMM's left operand are `width` floats long, with all time steps in between.
  OverTime(const Kernel& kernel, bool backwards)
      : size_(kernel.attrs.as<RecurrenceSize>()),
        inputs_(kernel.inputs),
        outputs_(kernel.outputs),
        cell_(cell_rows(size_.cell)),
        units_(size_.units),
        width_(size_.gates() * units_),
        dropped_(size_.patterns * units_),
        matrix_(backwards ? width_ / size_.patterns : units_,
                backwards ? size_.patterns : size_.gates(), units_, !backwards) {
    cycles_ = static_cast<double>(size_.batch * size_.steps) *
              static_cast<double>(width_ * (units_ + 100)) / 14;
    // Every task packs the kernel, so there is one for each thread at most.
    tasks_ = tasks_for(cycles_, std::min<int64_t>(ceil_div(size_.batch, 2), thread_count()));
    for (int64_t i = 0; i < kBlockSamples; ++i)
      starts_[i] = i * size_.steps * (backwards ? width_ : dropped_);
  }

  template <class Visit>
  void for_sample_blocks(int task, const Visit& visit) const {
    const Range samples = share_of(size_.batch, tasks_, task, 2);
    // Many samples are needed only to share the reading of a large kernel.
    const int64_t most = matrix_.floats() * 4 <= kCachedBytes ? kTileRows : kBlockSamples;
    for_pieces(samples, round_up(ceil_div(samples.size(), ceil_div(samples.size(), most)), 6),
               visit);
  }

  static float* product_scratch() {
    thread_local Scratch scratch;
    return scratch.reserve<float>(4 * kGateSpacing);
  }

  /// An array [batch, steps, width].
  struct Sequence {
    const float* first;
    int64_t width;
  };

  /// The lines of the samples' elements at `step`, if there is such a step.
  Lookahead& lines_at(int64_t step, const Range& samples,
                      std::initializer_list<Sequence> sequences) const {
    thread_local Lookahead ahead;
    ahead.clear();
    if (step < 0 || step >= size_.steps || size_.batch * size_.steps * width_ * 4 <= kCachedBytes)
      return ahead;
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      for (const auto& [first, width] : sequences) {
        if (first != nullptr) ahead.add(first + (sample * size_.steps + step) * width, width * 4);
      }
    }
    return ahead;
  }

  template <class T = float>
  const T* input(const Bindings& bindings, int which) const {
    return static_cast<const T*>(bindings.addresses[inputs_[which]]);
  }
  float* output(const Bindings& bindings, int which) const {
    return static_cast<float*>(bindings.addresses[outputs_[which]]);
  }

  void copy_state(const Bindings& bindings, int from, int to, const Range& samples) const {
    std::copy_n(input(bindings, from) + samples.begin * units_, samples.size() * units_,
                output(bindings, to) + samples.begin * units_);
  }

  RecurrenceSize size_;
  std::vector<int> inputs_, outputs_;
  CellRows cell_;
  int64_t units_, width_;
  int64_t dropped_;  // The floats of one sample's dropout.
  PackedMatrix matrix_;
  std::array<int64_t, kBlockSamples> starts_{};
};

class Forwards final : public OverTime {
 public:
  explicit Forwards(const Kernel& kernel) : OverTime(kernel, false) {}

  void run(int task, const Bindings& bindings) const override {
    const float* packed = matrix_.pack(input(bindings, recurrence::kKernel));
    for_sample_blocks(task, [&](const Range& samples) {
      copy_state(bindings, recurrence::kFirstH, recurrence::kLastH, samples);
      copy_state(bindings, recurrence::kFirstC, recurrence::kLastC, samples);
      for (int64_t step = 0; step < size_.steps; ++step) advance(bindings, packed, samples, step);
    });
  }

 private:
  void advance(const Bindings& bindings, const float* packed, const Range& samples,
               int64_t step) const {
    using namespace recurrence;
    float* h = output(bindings, kLastH);
    float* entering = output(bindings, kEntering);
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      for (int64_t first = 0; first < dropped_; first += units_) {
        cell_.scale(entering + (sample * size_.steps + step) * dropped_ + first,
                    h + sample * units_, input(bindings, kDropout) + sample * dropped_ + first,
                    units_, false);
      }
    }
    Lookahead& ahead = lines_at(step + 1, samples,
                                {{entering, dropped_},
                                 {input(bindings, kProjected), width_},
                                 {output(bindings, kSaved), size_.saved() * units_},
                                 {output(bindings, kSequence), units_}});
    float* product = product_scratch();
    for_pieces({0, units_}, kBlockUnits, [&](const Range& units) {
      for (int64_t gate = 0; gate < size_.gates(); ++gate) {
        matrix_.multiply(product + gate * kGateSpacing,
                         entering + (samples.begin * size_.steps + step) * dropped_ +
                             gate % size_.patterns * units_,
                         starts_.data(), samples.size(), packed, gate, units, ahead);
      }
      for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
        const int64_t at = sample * size_.steps + step;
        const int64_t state = sample * units_ + units.begin;
        float* sequence = output(bindings, kSequence) + at * units_ + units.begin;
        if (input<bool>(bindings, kMask)[at]) {
          cell_.forward(size_,
                        {input(bindings, kProjected) + at * width_ + units.begin,
                         product + (sample - samples.begin) * matrix_.stride(units), kGateSpacing,
                         input(bindings, kBias) + units.begin,
                         output(bindings, kSaved) + at * size_.saved() * units_ + units.begin,
                         sequence, h + state, output(bindings, kLastC) + state},
                        units.size());
        } else {
          std::copy_n(h + state, units.size(), sequence);
        }
      }
    });
  }
};

class Backwards final : public OverTime {
 public:
  explicit Backwards(const Kernel& kernel) : OverTime(kernel, true) {}

  void run(int task, const Bindings& bindings) const override {
    using namespace recurrence_gradient;
    const float* packed = matrix_.pack(input(bindings, kTransposedKernel));
    for_sample_blocks(task, [&](const Range& samples) {
      copy_state(bindings, kOfLastH, kOfFirstH, samples);
      copy_state(bindings, kOfLastC, kOfFirstC, samples);
      for (int64_t step = size_.steps - 1; step >= 0; --step)
        retreat(bindings, packed, samples, step);
    });
  }

 private:
  void retreat(const Bindings& bindings, const float* packed, const Range& samples,
               int64_t step) const {
    using namespace recurrence_gradient;
    float* of_projected = output(bindings, kOfProjected);
    float* of_product = size_.cell == Cell::Gru ? output(bindings, kOfProduct) : of_projected;
    const float* of_sequence = size_.has_sequence_gradient ? input(bindings, kOfSequence) : nullptr;
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      const int64_t at = sample * size_.steps + step;
      float* of_h = output(bindings, kOfFirstH) + sample * units_;
      const float* added = of_sequence != nullptr ? of_sequence + at * units_ : nullptr;
      if (input<bool>(bindings, kMask)[at]) {
        cell_.backward(size_, {input(bindings, kSaved) + at * size_.saved() * units_, added,
                               of_projected + at * width_, of_product + at * width_, of_h,
                               output(bindings, kOfFirstC) + sample * units_});
      } else {
        if (added != nullptr) std::transform(of_h, of_h + units_, added, of_h, std::plus());
        std::fill_n(of_projected + at * width_, width_, 0.0F);
        std::fill_n(of_product + at * width_, width_, 0.0F);
      }
    }
    Lookahead& ahead = lines_at(step - 1, samples,
                                {{input(bindings, kSaved), size_.saved() * units_},
                                 {of_sequence, units_},
                                 {of_projected, width_},
                                 {of_product != of_projected ? of_product : nullptr, width_}});
    float* product = product_scratch();
    for_pieces({0, units_}, kBlockUnits, [&](const Range& units) {
      for (int64_t pattern = 0; pattern < size_.patterns; ++pattern) {
        matrix_.multiply(
            product, of_product + (samples.begin * size_.steps + step) * width_ + pattern * units_,
            starts_.data(), samples.size(), packed, pattern, units, ahead);
        for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
          cell_.scale(
              output(bindings, kOfFirstH) + sample * units_ + units.begin,
              product + (sample - samples.begin) * matrix_.stride(units),
              input(bindings, kDropout) + sample * dropped_ + pattern * units_ + units.begin,
              units.size(), true);
        }
      }
    });
  }
};

}  // namespace

std::unique_ptr<Routine> make_recurrence(const Kernel& kernel, const std::vector<Slot>& /*slots*/) {
  return std::make_unique<Forwards>(kernel);
}
std::unique_ptr<Routine> make_recurrence_gradient(const Kernel& kernel,
                                                  const std::vector<Slot>& /*slots*/) {
  return std::make_unique<Backwards>(kernel);
}

}  // namespace surefit::cpu
