// Resizing and CenterCrop. Resizing is a product with one matrix of weights for each axis.

#include <algorithm>
#include <numbers>

#include "nn/layers/arguments.h"
#include "ops/indexing.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "surefit/augmentation_layers.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

Tensor sinc(const Tensor& x) {
  const Tensor angle = maximum(x, 1e-6) * std::numbers::pi;
  return sin(angle) / angle;
}

/// The weight of a pixel at the distance `d`. The cubic is Keys's, with a = -1/2.
Tensor filter_weight(const std::string& interpolation, const Tensor& d) {
  if (interpolation == "bilinear") return relu(1 - d);
  if (interpolation == "bicubic") {
    return where(d < 1, 1 + d * d * (1.5 * d - 2.5),
                 where(d < 2, -0.5 * (d - 1) * square(d - 2), 0.0));
  }
  const double radius = interpolation == "lanczos3" ? 3 : 5;
  return where(d < radius, sinc(d) * sinc(d / radius), 0.0);
}

Tensor resampled(const Tensor& x, int axis, std::int64_t size, const ResizingOptions& options) {
  const std::int64_t length = x.dim(axis);
  if (length == size) return x;
  if (options.interpolation == "nearest") {
    const Tensor sources = floor_divide((2 * arange(size, DType::Int64) + 1) * length, 2 * size);
    return gather_unchecked(x, cast(sources, DType::Int32), axis);
  }
  const double step = static_cast<double>(length) / static_cast<double>(size);
  const Tensor centres = (arange(size, DType::Float32) + 0.5) * step - 0.5;
  const Tensor distances = abs(centres - expand_dims(arange(length, DType::Float32), 1));
  const Tensor weights = filter_weight(options.interpolation,
                                       distances / (options.antialias ? std::max(step, 1.0) : 1));
  std::vector<int> order{0, 1, 2, 3};
  std::swap(order[axis], order[3]);
  return transpose(matmul(transpose(x, order), weights / sum(weights, 0)), order);
}

Tensor padded_evenly(const Tensor& x, int axis, std::int64_t margin, double value) {
  if (margin == 0) return x;
  Shape shape = x.shape();
  shape[axis] = margin;
  const Tensor border = full(shape, value, DType::Float32, x.device());
  return concatenate({border, x, border}, axis);
}

Tensor resized(Tensor x, const Shape& size, const ResizingOptions& options) {
  const Shape in_proportion{x.dim(2) * size[0] / size[1], x.dim(1) * size[1] / size[0]};
  for (const int axis : {1, 2}) {
    const std::int64_t fitting = std::max<std::int64_t>(in_proportion[axis - 1], 1);
    const std::int64_t excess = x.dim(axis) - fitting;
    if (options.crop_to_aspect_ratio && excess > 0) x = narrow(x, axis, excess / 2, fitting);
    if (options.pad_to_aspect_ratio && excess < 0)
      x = padded_evenly(x, axis, -excess / 2, options.fill_value);
    x = resampled(x, axis, size[axis - 1], options);
  }
  return x;
}

class ResizingLayer : public UnaryLayer {
 public:
  ResizingLayer(std::int64_t height, std::int64_t width, const ResizingOptions& options)
      : UnaryLayer("Resizing", "resizing", options.name),
        size_{checked_size(*this, "height", height), checked_size(*this, "width", width)},
        options_(options) {
    require_one_of(*this, "interpolation", options.interpolation,
                   {"bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"});
    if (options.crop_to_aspect_ratio && options.pad_to_aspect_ratio)
      refuse("give crop_to_aspect_ratio or pad_to_aspect_ratio, not both");
  }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    require_spatial(*this, x.shape(), 2);
    return with_mask(resized(as_float32(x), size_, options_), {});
  }

  Config config() const override {
    return {{"height", size_[0]},
            {"width", size_[1]},
            {"interpolation", options_.interpolation},
            {"crop_to_aspect_ratio", options_.crop_to_aspect_ratio},
            {"pad_to_aspect_ratio", options_.pad_to_aspect_ratio},
            {"fill_value", options_.fill_value},
            {"antialias", options_.antialias}};
  }

  Shape size_;
  ResizingOptions options_;
};

class CenterCropLayer : public UnaryLayer {
 public:
  CenterCropLayer(std::int64_t height, std::int64_t width, const std::string& name)
      : UnaryLayer("CenterCrop", "center_crop", name),
        size_{checked_size(*this, "height", height), checked_size(*this, "width", width)} {}

 private:
  Tensor call(const Tensor& input, CallContext& /*context*/) override {
    require_spatial(*this, input.shape(), 2);
    Tensor x = with_mask(as_float32(input), {});
    if (x.dim(1) < size_[0] || x.dim(2) < size_[1])
      return resized(x, size_, {.crop_to_aspect_ratio = true});
    for (const int axis : {1, 2})
      x = narrow(x, axis, (x.dim(axis) - size_[axis - 1]) / 2, size_[axis - 1]);
    return x;
  }

  Config config() const override { return {{"height", size_[0]}, {"width", size_[1]}}; }

  Shape size_;
};

}  // namespace

Resizing::Resizing(std::int64_t height, std::int64_t width, const ResizingOptions& options)
    : Layer(std::make_shared<ResizingLayer>(height, width, options)) {}

CenterCrop::CenterCrop(std::int64_t height, std::int64_t width, const LayerOptions& options)
    : Layer(std::make_shared<CenterCropLayer>(height, width, options.name)) {}

}  // namespace surefit
