// Rows of the table for convolution and pooling.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/shape.h"
#include "engine/op_cases.h"
#include "surefit/tape.h"
#include "surefit/window_ops.h"

namespace surefit::testing {
namespace {

using enum DType;
using enum Derivatives;
using enum Padding;
using reference::Array;
using reference::Values;
using Ts = const Tensors&;
using As = const reference::Arrays&;
using Size = std::int64_t;

/// Window `w` of `windows` has its tap `t` at cell w * stride + t * dilation - before.
struct Axis {
  Size cells = 1;
  Size windows = 1;
  Size taps = 1;
  Size stride = 1;
  Size dilation = 1;
  Size before = 0;

  Size span() const { return (taps - 1) * dilation + 1; }
};
using WindowAxes = std::vector<Axis>;

Size entry(const Shape& list, std::size_t axis) { return list[list.size() == 1 ? 0 : axis]; }

WindowAxes sliding_axes(const Shape& x, const Shape& window, const ConvolutionOptions& options) {
  WindowAxes axes;
  for (std::size_t i = 0; i + 2 < x.size(); ++i) {
    Axis a{x[i + 1], 0, entry(window, i), entry(options.strides, i), entry(options.dilations, i)};
    if (options.padding == Causal) a.before = a.span() - 1;
    if (options.padding == Same) {
      a.windows = (a.cells + a.stride - 1) / a.stride;
      a.before = std::max<Size>((a.windows - 1) * a.stride + a.span() - a.cells, 0) / 2;
    } else {
      a.windows = (a.cells + a.before - a.span()) / a.stride + 1;
    }
    axes.push_back(a);
  }
  return axes;
}

/// Keras defines these by the zeros put around the spread-out input of a plain convolution.
WindowAxes transposed_axes(const Shape& x, const Shape& window, const ConvolutionOptions& options,
                           const Shape& extra) {
  WindowAxes axes;
  for (std::size_t i = 0; i + 2 < x.size(); ++i) {
    Axis a{0, x[i + 1], window[i], entry(options.strides, i), entry(options.dilations, i)};
    const Size span = a.span();
    Size added = 0;
    if (options.padding == Valid) {
      added =
          2 * (span - 1) + (extra.empty() ? std::max<Size>(a.stride - span, 0) : entry(extra, i));
    } else {
      added = span - 2 + (extra.empty() ? a.stride : span % 2 + entry(extra, i));
      a.before = span - 1 - std::min((added + 1) / 2, span - 1);
    }
    a.cells = (a.windows - 1) * a.stride + 2 + added - span;
    axes.push_back(a);
  }
  return axes;
}

/// Row-major positions, the batch included, of a window, one of its taps and the cell under it.
struct Contact {
  Size window;
  Size tap;
  Size cell;
};

/// Those that miss the padding. A window's taps come in row-major order.
std::vector<Contact> contacts(Size batch, const WindowAxes& axes) {
  std::vector<Contact> found;
  for (Size sample = 0; sample < batch; ++sample) found.push_back({sample, 0, sample});
  for (const Axis& a : axes) {
    std::vector<Contact> finer;
    for (const Contact& outer : found) {
      for (Size w = 0; w < a.windows; ++w) {
        for (Size t = 0; t < a.taps; ++t) {
          const Size cell = w * a.stride + t * a.dilation - a.before;
          if (cell < 0 || cell >= a.cells) continue;
          finer.push_back(
              {outer.window * a.windows + w, outer.tap * a.taps + t, outer.cell * a.cells + cell});
        }
      }
    }
    found = std::move(finer);
  }
  return found;
}

Array filled(Size batch, const WindowAxes& axes, Size Axis::*size, Size channels,
             double value = 0) {
  Shape shape{batch};
  for (const Axis& axis : axes) shape.push_back(axis.*size);
  shape.push_back(channels);
  return {shape, Values(element_count(shape), value)};
}

/// `kernel` is read as [taps, channels / groups, filters].
Array convolve(const Array& x, const Array& kernel, const ConvolutionOptions& options) {
  const WindowAxes axes = sliding_axes(x.shape, kernel.shape, options);
  const Size channels = x.shape.back();
  const Size depth = channels / options.groups;
  const Size filters = kernel.shape.back();
  const Size group_filters = filters / options.groups;
  Array y = filled(x.shape[0], axes, &Axis::windows, filters);
  for (const Contact& contact : contacts(x.shape[0], axes)) {
    const double* in = x.values.data() + contact.cell * channels;
    const double* weights = kernel.values.data() + contact.tap * depth * filters;
    double* out = y.values.data() + contact.window * filters;
    for (Size f = 0; f < filters; ++f) {
      const double* group = in + f / group_filters * depth;
      for (Size c = 0; c < depth; ++c) out[f] += group[c] * weights[c * filters + f];
    }
  }
  return y;
}

Array convolve_transposed(const Array& x, const Array& kernel, const ConvolutionOptions& options,
                          const Shape& extra) {
  const WindowAxes axes = transposed_axes(x.shape, kernel.shape, options, extra);
  const Size channels = x.shape.back();
  const Size filters = kernel.shape[axes.size()];
  Array y = filled(x.shape[0], axes, &Axis::cells, filters);
  for (const Contact& contact : contacts(x.shape[0], axes)) {
    const double* in = x.values.data() + contact.window * channels;
    const double* weights = kernel.values.data() + contact.tap * filters * channels;
    double* out = y.values.data() + contact.cell * filters;
    for (Size f = 0; f < filters; ++f) {
      for (Size c = 0; c < channels; ++c) out[f] += in[c] * weights[f * channels + c];
    }
  }
  return y;
}

struct Pooled {
  Array largest;
  Array average;
  std::vector<Size> winners;  ///< Where in `x` each window's first largest element is.
};

Pooled pool(const Array& x, const Shape& window, const PoolOptions& options) {
  const WindowAxes axes = sliding_axes(
      x.shape, window, {options.strides.empty() ? window : options.strides, options.padding});
  const Size channels = x.shape.back();
  Array largest = filled(x.shape[0], axes, &Axis::windows, channels);
  Array average = largest;
  std::vector<Size> counts(largest.values.size());
  std::vector<Size> winners = counts;
  for (const Contact& contact : contacts(x.shape[0], axes)) {
    for (Size c = 0; c < channels; ++c) {
      const Size from = contact.cell * channels + c;
      const Size to = contact.window * channels + c;
      const double value = x.values[from];
      if (counts[to]++ == 0 || value > largest.values[to] || std::isnan(value)) {
        largest.values[to] = value;
        winners[to] = from;
      }
      average.values[to] += value;
    }
  }
  for (std::size_t i = 0; i < counts.size(); ++i) {
    average.values[i] /= static_cast<double>(counts[i]);
  }
  return {largest, average, winners};
}

std::string describe(const ConvolutionOptions& options) {
  constexpr std::array kPaddings{" valid", " same", " causal"};
  return kPaddings.at(static_cast<std::size_t>(options.padding)) +
         (" strides " + to_string(options.strides)) + " dilations " + to_string(options.dilations);
}

OpCase convolution_row(const std::string& name, const Shape& x, const Shape& kernel) {
  OpCase row{name, {{x, Float32, -1, 1}, {kernel, Float32, -1, 1}}, {}, {}};
  const Size terms = element_count(kernel) / kernel.back();
  row.tolerance = 1e-5 * std::sqrt(static_cast<double>(terms) + 1);
  return row;
}

OpCase conv_case(const Shape& x, const Shape& kernel, const ConvolutionOptions& options = {}) {
  OpCase row = convolution_row("conv" + describe(options), x, kernel);
  row.run = [=](Ts in) { return conv(in[0], in[1], options); };
  row.expected = [=](As in) { return convolve(in[0], in[1], options); };
  return row;
}

OpCase depthwise_case(const Shape& x, const Shape& kernel, const ConvolutionOptions& options = {}) {
  OpCase row = convolution_row("depthwise_conv" + describe(options), x, kernel);
  row.run = [=](Ts in) { return depthwise_conv(in[0], in[1], options); };
  row.expected = [=](As in) {
    Array grouped = in[1];
    grouped.shape.back() *= x.back();
    return convolve(in[0], grouped,
                    {options.strides, options.padding, options.dilations, x.back()});
  };
  return row;
}

OpCase transposed_case(const Shape& x, const Shape& kernel, const ConvolutionOptions& options = {},
                       const Shape& extra = {}) {
  OpCase row = convolution_row(
      "conv_transpose" + describe(options) + " output_padding " + to_string(extra), x, kernel);
  row.run = [=](Ts in) { return conv_transpose(in[0], in[1], options, extra); };
  row.expected = [=](As in) { return convolve_transposed(in[0], in[1], options, extra); };
  return row;
}

std::string describe(const Shape& window, const PoolOptions& options) {
  return " window " + to_string(window) + " strides " + to_string(options.strides) +
         (options.padding == Same ? " same" : " valid");
}

void add_pool_cases(OpCases& cases, const Input& x, const Shape& window,
                    const PoolOptions& options = {}) {
  const bool drawn = x.values.empty();
  cases.push_back({"max_pool" + describe(window, options),
                   {x},
                   [=](Ts in) { return max_pool(in[0], window, options); },
                   [=](As in) { return pool(in[0], window, options).largest; },
                   Float32,
                   drawn ? First : None});
  cases.push_back({"average_pool" + describe(window, options),
                   {x},
                   [=](Ts in) { return average_pool(in[0], window, options); },
                   [=](As in) { return pool(in[0], window, options).average; },
                   Float32,
                   drawn ? Second : None});
}

/// Finite differences cannot judge ties, so here the value is the gradient of the pool's sum.
OpCase tie_case(const Shape& x, const Shape& window, const PoolOptions& options = {}) {
  const auto run = [=](Ts in) {
    const Tensor tied = cast(in[0], Float32);
    GradientTape tape;
    tape.watch(tied);
    return tape.gradient(sum(max_pool(tied, window, options)), tied);
  };
  const auto expected = [=](As in) {
    Array wins{x, Values(in[0].values.size())};
    for (const Size winner : pool(in[0], window, options).winners) ++wins.values[winner];
    return wins;
  };
  return {"max_pool ties" + describe(window, options), {{x, Int32, -1, 2}}, run, expected};
}

}  // namespace

OpCases convolution_cases() {
  OpCases cases;
  for (const Padding padding : {Valid, Same, Causal}) {
    cases.push_back(conv_case({2, 9, 3}, {3, 3, 4}, {.padding = padding}));
    cases.push_back(conv_case({3, 11, 2}, {4, 2, 5}, {{2}, padding}));
    cases.push_back(conv_case({1, 13, 5}, {3, 5, 17}, {{1}, padding, {3}}));
    cases.push_back(conv_case({2, 10, 6}, {2, 2, 9}, {{3}, padding, {1}, 3}));
  }
  for (const Padding padding : {Valid, Same}) {
    cases.push_back(conv_case({2, 7, 5, 3}, {3, 3, 3, 4}, {.padding = padding}));
    cases.push_back(conv_case({1, 8, 9, 1}, {2, 4, 1, 33}, {{2, 3}, padding}));
    cases.push_back(conv_case({2, 9, 8, 2}, {3, 2, 2, 3}, {{1}, padding, {2, 3}}));
    cases.push_back(conv_case({2, 11, 9, 2}, {3, 2, 2, 3}, {{2}, padding, {2}}));
    cases.push_back(conv_case({3, 5, 6, 8}, {3, 3, 4, 6}, {{1, 2}, padding, {1}, 2}));
    cases.push_back(conv_case({2, 9, 10, 3}, {2, 2, 3, 2}, {{4, 3}, padding}));
    cases.push_back(conv_case({2, 5, 4, 7}, {1, 1, 7, 9}, {{2}, padding}));
    cases.push_back(conv_case({2, 4, 5, 6, 2}, {2, 3, 2, 2, 3}, {{1, 2, 2}, padding}));
    cases.push_back(conv_case({1, 5, 4, 3, 4}, {2, 2, 2, 2, 2}, {{1}, padding, {2, 1, 1}, 2}));

    cases.push_back(depthwise_case({2, 9, 3}, {4, 3, 2}, {{2}, padding}));
    cases.push_back(depthwise_case({2, 6, 7, 19}, {3, 3, 19, 1}, {.padding = padding}));
    cases.push_back(depthwise_case({1, 8, 7, 2}, {3, 2, 2, 3}, {{1}, padding, {2}}));
    cases.push_back(depthwise_case({3, 7, 8, 1}, {2, 3, 1, 4}, {{3, 2}, padding}));
    cases.push_back(depthwise_case({1, 3, 4, 5, 2}, {2, 2, 3, 2, 2}, {{1, 1, 2}, padding}));

    // The parities of window and stride decide where a transposed result is cut.
    for (const Size taps : {1, 2, 3, 4}) {
      for (const Size stride : {1, 2, 3}) {
        cases.push_back(transposed_case({2, 4, 3}, {taps, 2, 3}, {{stride}, padding}));
      }
      for (const Size extra : {0, 1, 2}) {
        cases.push_back(transposed_case({1, 4, 2}, {taps, 3, 2}, {{3}, padding}, {extra}));
      }
    }
    cases.push_back(transposed_case({2, 4, 5, 6}, {3, 3, 17, 6}, {{2}, padding}));
    cases.push_back(transposed_case({2, 3, 4, 2}, {3, 2, 3, 2}, {{2, 3}, padding}, {1, 0}));
    cases.push_back(transposed_case({1, 5, 4, 3}, {3, 2, 2, 3}, {{1}, padding, {2, 3}}));
    cases.push_back(transposed_case({1, 2, 3, 2, 2}, {2, 3, 2, 3, 2}, {{2, 1, 2}, padding}));
  }
  cases.push_back(conv_case({3, 5, 7, 20}, {1, 1, 20, 35}));
  cases.push_back(conv_case({2, 3, 4, 2}, {3, 4, 2, 3}));                  // One window.
  cases.push_back(conv_case({2, 2, 3, 2}, {5, 6, 2, 3}, {{1}, Same}));     // Mostly padding.
  cases.push_back(conv_case({2, 6, 6, 32}, {3, 3, 32, 64}, {{1}, Same}));  // Whole tiles.
  cases.push_back(conv_case({1, 5, 5, 67}, {3, 3, 67, 21}));               // A long sum.
  cases.push_back(conv_case({6, 31, 29, 2}, {3, 3, 2, 3}, {{1}, Same}));   // A long gradient sum.
  cases.push_back(conv_case({0, 5, 5, 2}, {3, 3, 2, 3}));
  cases.push_back(depthwise_case({6, 31, 29, 2}, {2, 2, 2, 1}, {{1}, Same}));
  return cases;
}

OpCases pooling_cases() {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kInf = std::numeric_limits<double>::infinity();
  OpCases cases;
  for (const Padding padding : {Valid, Same}) {
    add_pool_cases(cases, {{2, 9, 3}}, {2}, {.padding = padding});
    add_pool_cases(cases, {{2, 10, 3}}, {4}, {{1}, padding});
    add_pool_cases(cases, {{2, 6, 8, 5}}, {2}, {.padding = padding});
    add_pool_cases(cases, {{3, 7, 11, 17}}, {2, 3}, {.padding = padding});
    add_pool_cases(cases, {{2, 8, 7, 3}}, {3}, {{2}, padding});
    add_pool_cases(cases, {{1, 9, 10, 2}}, {2}, {{4, 3}, padding});
    add_pool_cases(cases, {{1, 19, 20, 2}}, {17, 16}, {{2, 3}, padding});
    add_pool_cases(cases, {{1, 700, 1}}, {300}, {.padding = padding});
    add_pool_cases(cases, {{2, 4, 5, 3, 2}}, {2, 3, 2}, {{2, 1, 2}, padding});
    cases.push_back(tie_case({2, 7, 6, 3}, {2}, {.padding = padding}));
    cases.push_back(tie_case({2, 7, 6, 3}, {3, 2}, {{1}, padding}));
  }
  add_pool_cases(cases, {{2, 3, 4, 2}}, {1});
  add_pool_cases(cases, {{2, 3, 4, 2}}, {3, 4});
  add_pool_cases(cases, {{2, 2, 3, 2}}, {5}, {{1}, Same});
  add_pool_cases(cases, {{0, 4, 4, 2}}, {2});
  // Padding must not win against negative values.
  add_pool_cases(cases, {{2, 5, 5, 2}, Float32, -3, -1}, {3}, {{2}, Same});
  add_pool_cases(cases, fixed_values({1, 9, 1}, {1, kNan, kNan, 2, -kInf, -kInf, kInf, 3, -kInf}),
                 {2}, {.padding = Same});
  return cases;
}

}  // namespace surefit::testing
