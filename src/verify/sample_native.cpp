// References for the kernels that are not programs.

#include <algorithm>
#include <array>
#include <cmath>

#include "fused/attention.h"
#include "fused/recurrent_kernels.h"
#include "ir/op_table.h"
#include "ops/collective.h"
#include "ops/convolution.h"
#include "ops/custom_op.h"
#include "ops/indexing.h"
#include "ops/scatter.h"
#include "verify/sample_attention.h"
#include "verify/sample_recurrence.h"
#include "verify/sample_scatter.h"
#include "verify/samples.h"

namespace surefit::verify {
namespace {

using std::int64_t;

/// Each term of a convolution ties an element of x, one of the kernel and one of y together. An
/// element of any of them is the sum, over the terms that it is in, of the other two's product.
class LibraryConvolution {
 public:
  LibraryConvolution(const Kernel& kernel, Buffers& buffers)
      : c_(kernel.attrs.as<Convolution>()), kernel_(kernel), buffers_(buffers) {}

  Samples sample(bool tf32) {
    const int result = kernel_.outputs[0];
    const int64_t size = buffers_.type(result).size();
    const int64_t depth = element_count(c_.output()) * taps() * c_.group_channels() / size;
    Samples samples;
    double largest = 0;
    for (const int64_t position : choose_positions(size, depth)) {
      sum_ = Sum(tf32);
      add_terms_of(position);
      samples.push_back({result, position, sum_.total(DType::Float32)});
      const double magnitude = std::abs(samples.back().interval.middle());
      if (magnitude > largest) largest = magnitude;
    }
    // Winograd's and Fourier's methods err by a share of the neighbouring values.
    const double slack =
        largest / 50 + 0x1p-9 * typical(0) * typical(1) * std::sqrt(static_cast<double>(depth));
    for (Sample& each : samples) {
      each.interval =
          held_in(DType::Float32, {each.interval.low - slack, each.interval.high + slack});
    }
    return samples;
  }

 private:
  using ConvKind = Convolution::ConvKind;

  int64_t taps() const { return c_.sliding.taps[0] * c_.sliding.taps[1]; }
  int64_t windows() const { return c_.sliding.count[0] * c_.sliding.count[1]; }
  int64_t filters() const { return c_.kernel.back(); }

  /// The root mean square of an operand.
  double typical(int operand) {
    const int slot = kernel_.inputs[operand];
    const std::vector<int64_t> probed = choose_positions(buffers_.type(slot).size(), 1);
    double squares = 0;
    for (const int64_t position : probed) squares += std::pow(buffers_.element(slot, position), 2);
    return std::sqrt(squares / static_cast<double>(probed.size()));
  }

  /// The pixel that a tap reads, in the whole batch, or -1 in the padding.
  int64_t pixel_of(int64_t window, int64_t tap) const {
    const Sliding& s = c_.sliding;
    const int64_t row = window / s.count[1] % s.count[0] * s.strides[0] +
                        tap / s.taps[1] * s.dilations[0] - s.before[0];
    const int64_t column =
        window % s.count[1] * s.strides[1] + tap % s.taps[1] * s.dilations[1] - s.before[1];
    if (row < 0 || row >= c_.input[1] || column < 0 || column >= c_.input[2]) return -1;
    return (window / windows() * c_.input[1] + row) * c_.input[2] + column;
  }

  /// `channel` is within the filter's group.
  void add_term(int64_t window, int64_t tap, int64_t channel, int64_t filter) {
    const int64_t pixel = pixel_of(window, tap);
    if (pixel < 0) return;
    const int64_t x =
        pixel * c_.input[3] + filter / c_.group_filters() * c_.group_channels() + channel;
    const int64_t w = (filter * taps() + tap) * c_.group_channels() + channel;
    const int64_t y = window * filters() + filter;
    sum_.add(Interval::exactly(
                 buffers_.element(kernel_.inputs[0], c_.kind == ConvKind::InputGradient ? w : x)),
             Interval::exactly(
                 buffers_.element(kernel_.inputs[1], c_.kind == ConvKind::Output ? w : y)));
  }

  void add_terms_of(int64_t position) {
    const int64_t channels = c_.group_channels();
    if (c_.kind == ConvKind::Output) {
      for (int64_t k = 0; k < taps() * channels; ++k)
        add_term(position / filters(), k / channels, k % channels, position % filters());
    } else if (c_.kind == ConvKind::KernelGradient) {
      for (int64_t window = 0; window < c_.input[0] * windows(); ++window) {
        add_term(window, position / channels % taps(), position % channels,
                 position / channels / taps());
      }
    } else {
      add_terms_of_input(position / c_.input[3], position % c_.input[3]);
    }
  }

  void add_terms_of_input(int64_t pixel, int64_t channel) {
    const Sliding& s = c_.sliding;
    const int64_t image = pixel / c_.input[2] / c_.input[1];
    const int64_t first = channel / c_.group_channels() * c_.group_filters();
    for (int64_t tap = 0; tap < taps(); ++tap) {
      const int64_t row =
          (pixel / c_.input[2] % c_.input[1] + s.before[0] - tap / s.taps[1] * s.dilations[0]) /
          s.strides[0];
      const int64_t column =
          (pixel % c_.input[2] + s.before[1] - tap % s.taps[1] * s.dilations[1]) / s.strides[1];
      if (row < 0 || row >= s.count[0] || column < 0 || column >= s.count[1]) continue;
      const int64_t window = image * windows() + row * s.count[1] + column;
      if (pixel_of(window, tap) != pixel) continue;  // The stride steps over it.
      for (int64_t filter = first; filter < first + c_.group_filters(); ++filter)
        add_term(window, tap, channel % c_.group_channels(), filter);
    }
  }

  Convolution c_;
  const Kernel& kernel_;
  Buffers& buffers_;
  Sum sum_{false};
};

/// The other devices are not taking this step, so it is left out.
Samples sample_collective(const Kernel& /*kernel*/, Buffers& /*buffers*/, bool /*tf32*/) {
  return {};
}

struct Sampler {
  const OpDef* op;
  Samples (*sample)(const Kernel& kernel, Buffers& buffers, bool tf32);
};

constexpr auto kSamplers = std::to_array<Sampler>({
    {&kAllReduce, sample_collective},
    {&kAwait, sample_collective},
    {&kFusedAttention, sample_attention},
    {&kLibraryConv, [](const Kernel& kernel, Buffers& buffers,
                       bool tf32) { return LibraryConvolution(kernel, buffers).sample(tf32); }},
    {&kRecurrence, sample_recurrence},
    {&kRecurrenceGradient, sample_recurrence},
    {&kScatter, sample_scatter},
    {&kScatterSum, sample_scatter_sum},
});

}  // namespace

bool is_all_known(const Schedule& schedule) {
  return std::ranges::all_of(schedule.stages, [](const Stage& stage) {
    return std::ranges::none_of(stage, [](const Kernel& kernel) {
      return kernel.kind == Kernel::Kind::Native && is_custom(*kernel.op);
    });
  });
}

Samples sample_native(const Kernel& kernel, Buffers& buffers, bool tf32) {
  if (is_custom(*kernel.op)) return {};
  const Sampler* row = find_row(kSamplers, *kernel.op);
  return row != nullptr ? row->sample(kernel, buffers, tf32) : sample_on_cpu(kernel, buffers, tf32);
}

}  // namespace surefit::verify
