#pragma once

#include <tuple>

#include "ir/dispatch.h"
#include "ops/convolution.h"

namespace surefit::testing {

inline Convolution convolution_of(const Shape& input, const Shape& kernel, const Shape& strides,
                                  Padding padding = Padding::Same) {
  const Shape taps(kernel.begin(), kernel.end() - 2);
  return {.sliding = Sliding::over("conv", input, taps, strides, {1}, padding),
          .groups = input.back() / kernel[kernel.size() - 2],
          .input = input,
          .kernel = kernel};
}

/// All three directions, from (x, kernel, y).
template <class Convolve>
Tensors directions(Convolution c, const Tensors& in, const Convolve& convolve) {
  using enum Convolution::ConvKind;
  Tensors results;
  for (const auto& [kind, first, second] :
       {std::tuple(Output, 0, 1), std::tuple(InputGradient, 1, 2),
        std::tuple(KernelGradient, 0, 2)}) {
    c.kind = kind;
    results.push_back(convolve(c, in[first], in[second]));
  }
  return results;
}

inline Tensor as_traced(const Convolution& c, const Tensor& first, const Tensor& second) {
  return invoke(kConv, {first, second}, c);
}

inline Types types_for(const Convolution& c, DType dtype) {
  return {{c.input, dtype}, {c.kernel, dtype}, {c.output(), dtype}};
}

}  // namespace surefit::testing
