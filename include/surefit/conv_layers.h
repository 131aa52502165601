#pragma once

// Convolution and pooling layers. The 1D layers take [batch, steps, channels], and the 2D layers
// [batch, height, width, channels]. Padding is "valid" (none), or "same" for ceil(size / stride)
// outputs. None of these layers passes a mask on.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "surefit/layers.h"

namespace surefit {

/// One size for each spatial axis, as in `{3, 5}`, or one for all of them, as in `3`.
class Sizes {
 public:
  Sizes(std::int64_t size) : list_{size} {}                           // NOLINT(*-explicit-*)
  Sizes(std::initializer_list<std::int64_t> sizes) : list_(sizes) {}  // NOLINT(*-explicit-*)
  Sizes(Shape sizes) : list_(std::move(sizes)) {}                     // NOLINT(*-explicit-*)

  const Shape& list() const { return list_; }

 private:
  Shape list_;
};

struct ConvOptions {
  Sizes strides = 1;
  std::string padding = "valid";  ///< Conv1D also has "causal": no output sees a later input.
  Sizes dilation_rate = 1;        ///< It and `strides` cannot both be above 1.
  std::int64_t groups = 1;        ///< Must divide both the channels and the filters.
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  std::string name{};
};
/// The weights are kernel [kernel_size..., channels / groups, filters] and bias [filters].
struct Conv1D : Layer {
  Conv1D(std::int64_t filters, const Sizes& kernel_size, const std::string& activation = "linear",
         const ConvOptions& options = {});
};
struct Conv2D : Layer {
  Conv2D(std::int64_t filters, const Sizes& kernel_size, const std::string& activation = "linear",
         const ConvOptions& options = {});
};

struct ConvTransposeOptions {
  Sizes strides = 1;
  std::string padding = "valid";
  std::optional<Sizes> output_padding{};  ///< Each below its stride.
  Sizes dilation_rate = 1;                ///< It and `strides` cannot both be above 1.
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  std::string name{};
};
/// Enlarges each axis by its stride; `conv_transpose` gives the exact sizes.
/// The weights are kernel [kernel_size..., filters, channels] and bias [filters].
struct Conv1DTranspose : Layer {
  Conv1DTranspose(std::int64_t filters, const Sizes& kernel_size,
                  const std::string& activation = "linear",
                  const ConvTransposeOptions& options = {});
};
struct Conv2DTranspose : Layer {
  Conv2DTranspose(std::int64_t filters, const Sizes& kernel_size,
                  const std::string& activation = "linear",
                  const ConvTransposeOptions& options = {});
};

struct DepthwiseConvOptions {
  Sizes strides = 1;
  std::string padding = "valid";
  Sizes dilation_rate = 1;
  std::int64_t depth_multiplier = 1;
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  std::string name{};
};
/// Filters each channel alone. The weights are kernel [kernel_size..., channels, depth_multiplier]
/// and bias [channels * depth_multiplier].
struct DepthwiseConv1D : Layer {
  explicit DepthwiseConv1D(const Sizes& kernel_size, const std::string& activation = "linear",
                           const DepthwiseConvOptions& options = {});
};
struct DepthwiseConv2D : Layer {
  explicit DepthwiseConv2D(const Sizes& kernel_size, const std::string& activation = "linear",
                           const DepthwiseConvOptions& options = {});
};

struct SeparableConvOptions {
  Sizes strides = 1;
  std::string padding = "valid";
  Sizes dilation_rate = 1;
  std::int64_t depth_multiplier = 1;
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer pointwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer pointwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  std::string name{};
};
/// A depthwise convolution, then one of size 1. The weights are depthwise_kernel, pointwise_kernel
/// [1..., channels * depth_multiplier, filters] and bias [filters].
struct SeparableConv1D : Layer {
  SeparableConv1D(std::int64_t filters, const Sizes& kernel_size,
                  const std::string& activation = "linear",
                  const SeparableConvOptions& options = {});
};
struct SeparableConv2D : Layer {
  SeparableConv2D(std::int64_t filters, const Sizes& kernel_size,
                  const std::string& activation = "linear",
                  const SeparableConvOptions& options = {});
};

struct PoolingOptions {
  std::optional<Sizes> strides{};  ///< By default the pool size.
  std::string padding = "valid";
  std::string name{};
};
struct MaxPooling1D : Layer {
  explicit MaxPooling1D(const Sizes& pool_size = 2, const PoolingOptions& options = {});
};
struct MaxPooling2D : Layer {
  explicit MaxPooling2D(const Sizes& pool_size = 2, const PoolingOptions& options = {});
};
/// Padding is left out of the count.
struct AveragePooling1D : Layer {
  explicit AveragePooling1D(const Sizes& pool_size, const PoolingOptions& options = {});
};
struct AveragePooling2D : Layer {
  explicit AveragePooling2D(const Sizes& pool_size, const PoolingOptions& options = {});
};

struct GlobalPoolingOptions {
  bool keepdims = false;  ///< Whether the spatial axes stay, with size 1.
  std::string name{};
};
/// These give [batch, channels].
struct GlobalMaxPooling1D : Layer {
  explicit GlobalMaxPooling1D(const GlobalPoolingOptions& options = {});
};
struct GlobalMaxPooling2D : Layer {
  explicit GlobalMaxPooling2D(const GlobalPoolingOptions& options = {});
};
/// Leaves masked steps out. A sample with no other steps gives zeros.
struct GlobalAveragePooling1D : Layer {
  explicit GlobalAveragePooling1D(const GlobalPoolingOptions& options = {});
};
struct GlobalAveragePooling2D : Layer {
  explicit GlobalAveragePooling2D(const GlobalPoolingOptions& options = {});
};

}  // namespace surefit
