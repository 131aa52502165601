// Plain, transposed, depthwise and separable convolution.

#include <algorithm>

#include "nn/activations.h"
#include "nn/layers/arguments.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// What the four kinds share: the window, the checks of the input, the bias and the activation.
class ConvolutionLayer : public UnaryLayer {
 public:
  std::string activation_after(const std::string& /*before*/) const override {
    return std::string(activation_.name);
  }

 protected:
  /// `class_name` and `stem` hold "{}" where the rank goes.
  template <class Options>
  ConvolutionLayer(std::string_view class_name, std::string_view stem, int rank,
                   const Sizes& kernel_size, const std::string& activation, const Options& options)
      : UnaryLayer(fmt::format(fmt::runtime(class_name), rank),
                   fmt::format(fmt::runtime(stem), rank), options.name),
        window_(per_axis(*this, "kernel_size", kernel_size, rank)),
        geometry_{per_axis(*this, "strides", options.strides, rank),
                  padding_named(*this, options.padding, this->class_name() == "Conv1D"),
                  per_axis(*this, "dilation_rate", options.dilation_rate, rank)},
        activation_(find_activation(activation)),
        use_bias_(options.use_bias),
        bias_initializer_(options.bias_initializer),
        bias_regularizer_(options.bias_regularizer) {
    set_activity_regularizer(options.activity_regularizer);
  }

  /// Returns the number of output channels.
  virtual std::int64_t build_kernels(std::int64_t channels) = 0;
  virtual Tensor convolve(const Tensor& x) const = 0;
  virtual Config own_config() const = 0;

  int rank() const { return static_cast<int>(window_.size()); }
  const ConvolutionOptions& geometry() const { return geometry_; }

  Shape kernel_shape(std::int64_t rows, std::int64_t columns) const {
    Shape shape = window_;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  }

  void require_window_fits(const Tensor& x) const {
    if (geometry_.padding == Padding::Valid) {
      require_room(*this, x.shape(), window_, geometry_.dilations);
    }
  }

  /// Keras refuses the combination in some layers, and so could not load a file that had it.
  void refuse_strides_with_dilation() const {
    if (std::ranges::max(geometry_.strides) > 1 && std::ranges::max(geometry_.dilations) > 1) {
      refuse("strides {} and dilation_rate {} cannot both be above 1", to_string(geometry_.strides),
             to_string(geometry_.dilations));
    }
  }

 private:
  void build(const Shape& input) final {
    require_spatial(*this, input, rank());
    channels_ = input.back();
    if (channels_ == kAnySize) refuse("the number of channels must be known; give it in the Input");
    const std::int64_t outputs = build_kernels(checked_size(*this, "channels", channels_));
    if (use_bias_) bias_ = add_weight("bias", {outputs}, bias_initializer_, bias_regularizer_);
  }

  Tensor call(const Tensor& x, CallContext& /*context*/) final {
    require_spatial(*this, x.shape(), rank());
    if (x.dim(-1) != channels_) {
      refuse("built for {} channels, on the last axis, got {}", channels_, to_string(x.shape()));
    }
    const Tensor y = as_float32(convolve(cast(x, compute_dtype())));
    return activation_.value(use_bias_ ? y + bias_ : y);
  }

  Config config() const final {
    Config config{{"kernel_size", window_},
                  {"strides", geometry_.strides},
                  {"padding", name_of(geometry_.padding)},
                  {"data_format", std::string("channels_last")},
                  {"dilation_rate", geometry_.dilations},
                  {"activation", std::string(activation_.name)},
                  {"use_bias", use_bias_},
                  {"bias_initializer", described(bias_initializer_)},
                  {"bias_regularizer", nested_or_none(bias_regularizer_)}};
    config.merge(own_config());
    return config;
  }

  Shape window_;
  ConvolutionOptions geometry_;
  NamedActivation activation_;
  bool use_bias_;
  Initializer bias_initializer_;
  Regularizer bias_regularizer_;
  std::int64_t channels_ = 0;
  Variable bias_;
};

class PlainLayer : public ConvolutionLayer {
 public:
  PlainLayer(int rank, std::int64_t filters, const Sizes& kernel_size,
             const std::string& activation, const ConvOptions& options)
      : ConvolutionLayer("Conv{}D", "conv{}d", rank, kernel_size, activation, options),
        filters_(checked_size(*this, "filters", filters)),
        options_(options) {
    refuse_strides_with_dilation();
    if (filters % checked_size(*this, "groups", options.groups) != 0) {
      refuse("{} filters cannot be split into {} groups", filters, options.groups);
    }
  }

 private:
  std::int64_t build_kernels(std::int64_t channels) override {
    if (channels % options_.groups != 0) {
      refuse("the input's {} channels cannot be split into {} groups", channels, options_.groups);
    }
    kernel_ = add_weight("kernel", kernel_shape(channels / options_.groups, filters_),
                         options_.kernel_initializer, options_.kernel_regularizer);
    return filters_;
  }

  Tensor convolve(const Tensor& x) const override {
    require_window_fits(x);
    ConvolutionOptions grouped = geometry();
    grouped.groups = options_.groups;
    return conv(x, cast(kernel_, x.dtype()), grouped);
  }

  Config own_config() const override {
    return {{"filters", filters_},
            {"groups", options_.groups},
            {"kernel_initializer", described(options_.kernel_initializer)},
            {"kernel_regularizer", nested_or_none(options_.kernel_regularizer)}};
  }

  std::int64_t filters_;
  ConvOptions options_;
  Variable kernel_;
};

class TransposedLayer : public ConvolutionLayer {
 public:
  TransposedLayer(int rank, std::int64_t filters, const Sizes& kernel_size,
                  const std::string& activation, const ConvTransposeOptions& options)
      : ConvolutionLayer("Conv{}DTranspose", "conv{}d_transpose", rank, kernel_size, activation,
                         options),
        filters_(checked_size(*this, "filters", filters)),
        options_(options) {
    refuse_strides_with_dilation();
    if (!options.output_padding) return;
    output_padding_ = per_axis(*this, "output_padding", *options.output_padding, rank, 0);
    if (!std::ranges::equal(output_padding_, geometry().strides, std::less())) {
      refuse("output_padding {} must be below the strides {}", to_string(output_padding_),
             to_string(geometry().strides));
    }
  }

 private:
  std::int64_t build_kernels(std::int64_t channels) override {
    kernel_ = add_weight("kernel", kernel_shape(filters_, channels), options_.kernel_initializer,
                         options_.kernel_regularizer);
    return filters_;
  }

  Tensor convolve(const Tensor& x) const override {
    return conv_transpose(x, cast(kernel_, x.dtype()), geometry(), output_padding_);
  }

  Config own_config() const override {
    return {{"filters", filters_},
            {"output_padding", output_padding_.empty() ? Description::Value() : output_padding_},
            {"kernel_initializer", described(options_.kernel_initializer)},
            {"kernel_regularizer", nested_or_none(options_.kernel_regularizer)}};
  }

  std::int64_t filters_;
  ConvTransposeOptions options_;
  Shape output_padding_;
  Variable kernel_;
};

class DepthwiseLayer : public ConvolutionLayer {
 public:
  DepthwiseLayer(int rank, const Sizes& kernel_size, const std::string& activation,
                 const DepthwiseConvOptions& options)
      : ConvolutionLayer("DepthwiseConv{}D", "depthwise_conv{}d", rank, kernel_size, activation,
                         options),
        options_(options) {
    checked_size(*this, "depth_multiplier", options.depth_multiplier);
  }

 private:
  std::int64_t build_kernels(std::int64_t channels) override {
    kernel_ = add_weight("kernel", kernel_shape(channels, options_.depth_multiplier),
                         options_.depthwise_initializer, options_.depthwise_regularizer);
    return channels * options_.depth_multiplier;
  }

  Tensor convolve(const Tensor& x) const override {
    require_window_fits(x);
    return depthwise_conv(x, cast(kernel_, x.dtype()), geometry());
  }

  Config own_config() const override {
    return {{"depth_multiplier", options_.depth_multiplier},
            {"depthwise_initializer", described(options_.depthwise_initializer)},
            {"depthwise_regularizer", nested_or_none(options_.depthwise_regularizer)}};
  }

  DepthwiseConvOptions options_;
  Variable kernel_;
};

class SeparableLayer : public ConvolutionLayer {
 public:
  SeparableLayer(int rank, std::int64_t filters, const Sizes& kernel_size,
                 const std::string& activation, const SeparableConvOptions& options)
      : ConvolutionLayer("SeparableConv{}D", "separable_conv{}d", rank, kernel_size, activation,
                         options),
        filters_(checked_size(*this, "filters", filters)),
        options_(options) {
    checked_size(*this, "depth_multiplier", options.depth_multiplier);
  }

 private:
  std::int64_t build_kernels(std::int64_t channels) override {
    depthwise_ = add_weight("depthwise_kernel", kernel_shape(channels, options_.depth_multiplier),
                            options_.depthwise_initializer, options_.depthwise_regularizer);
    Shape pointwise(rank(), 1);
    pointwise.insert(pointwise.end(), {channels * options_.depth_multiplier, filters_});
    pointwise_ = add_weight("pointwise_kernel", pointwise, options_.pointwise_initializer,
                            options_.pointwise_regularizer);
    return filters_;
  }

  Tensor convolve(const Tensor& x) const override {
    require_window_fits(x);
    return conv(depthwise_conv(x, cast(depthwise_, x.dtype()), geometry()),
                cast(pointwise_, x.dtype()));
  }

  Config own_config() const override {
    return {{"filters", filters_},
            {"depth_multiplier", options_.depth_multiplier},
            {"depthwise_initializer", described(options_.depthwise_initializer)},
            {"pointwise_initializer", described(options_.pointwise_initializer)},
            {"depthwise_regularizer", nested_or_none(options_.depthwise_regularizer)},
            {"pointwise_regularizer", nested_or_none(options_.pointwise_regularizer)}};
  }

  std::int64_t filters_;
  SeparableConvOptions options_;
  Variable depthwise_;
  Variable pointwise_;
};

}  // namespace

Conv1D::Conv1D(std::int64_t filters, const Sizes& kernel_size, const std::string& activation,
               const ConvOptions& options)
    : Layer(std::make_shared<PlainLayer>(1, filters, kernel_size, activation, options)) {}

Conv2D::Conv2D(std::int64_t filters, const Sizes& kernel_size, const std::string& activation,
               const ConvOptions& options)
    : Layer(std::make_shared<PlainLayer>(2, filters, kernel_size, activation, options)) {}

Conv1DTranspose::Conv1DTranspose(std::int64_t filters, const Sizes& kernel_size,
                                 const std::string& activation, const ConvTransposeOptions& options)
    : Layer(std::make_shared<TransposedLayer>(1, filters, kernel_size, activation, options)) {}

Conv2DTranspose::Conv2DTranspose(std::int64_t filters, const Sizes& kernel_size,
                                 const std::string& activation, const ConvTransposeOptions& options)
    : Layer(std::make_shared<TransposedLayer>(2, filters, kernel_size, activation, options)) {}

DepthwiseConv1D::DepthwiseConv1D(const Sizes& kernel_size, const std::string& activation,
                                 const DepthwiseConvOptions& options)
    : Layer(std::make_shared<DepthwiseLayer>(1, kernel_size, activation, options)) {}

DepthwiseConv2D::DepthwiseConv2D(const Sizes& kernel_size, const std::string& activation,
                                 const DepthwiseConvOptions& options)
    : Layer(std::make_shared<DepthwiseLayer>(2, kernel_size, activation, options)) {}

SeparableConv1D::SeparableConv1D(std::int64_t filters, const Sizes& kernel_size,
                                 const std::string& activation, const SeparableConvOptions& options)
    : Layer(std::make_shared<SeparableLayer>(1, filters, kernel_size, activation, options)) {}

SeparableConv2D::SeparableConv2D(std::int64_t filters, const Sizes& kernel_size,
                                 const std::string& activation, const SeparableConvOptions& options)
    : Layer(std::make_shared<SeparableLayer>(2, filters, kernel_size, activation, options)) {}

}  // namespace surefit
