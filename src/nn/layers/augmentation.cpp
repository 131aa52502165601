// Flips, crops, changes of colour, and noise. A layer that moves pixels works out, for every image,
// which row and which column each of its own comes from. The pixels then move in one gather, which
// fuses with the batch's.

#include "nn/layers/augmentation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/indexing.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {

AugmentationLayer::AugmentationLayer(std::string class_name, std::string_view stem,
                                     const AugmentationOptions& options)
    : UnaryLayer(std::move(class_name), stem, options.name),
      seed_(options.seed),
      generator_(add_generator(options.seed)) {}

Tensor AugmentationLayer::draw(const Tensor& images, const FactorRange& range) const {
  return random::uniform(key(), {images.dim(0), 1, 1}, range.first, range.second);
}

FactorRange AugmentationLayer::checked(std::string_view role, const FactorRange& range,
                                       double least) const {
  const auto fits = [&](double end) { return end >= least && end <= 1; };
  if (!fits(range.first) || !fits(range.second))
    refuse("{} must be from {} to 1, got {} and {}", role, least, range.first, range.second);
  return std::minmax(range.first, range.second);
}

LayerImpl::Config AugmentationLayer::with_seed(Config config) const {
  config["seed"] = or_none<std::int64_t>(seed_);
  return config;
}

Tensor AugmentationLayer::positions(int axis, std::int64_t size) {
  return reshape(arange(size), axis == kHeight ? Shape{1, size, 1} : Shape{1, 1, size});
}

Tensor AugmentationLayer::pixels_at(const Tensor& images, const Tensor& rows,
                                    const Tensor& columns) {
  const Tensor image = reshape(arange(images.dim(0)), {images.dim(0), 1, 1});
  const Tensor pixel = (image * images.dim(kHeight) + rows) * images.dim(kWidth) + columns;
  return gather_unchecked(reshape(images, {element_count(images.shape(), 0, 3), images.dim(3)}),
                          pixel);
}

Tensor AugmentationLayer::call(const Tensor& x, CallContext& context) {
  require_spatial(*this, x.shape(), 2);
  if (!context.training) return outside_training(as_float32(x));
  if (element_count(x.shape(), 0, 3) > std::numeric_limits<std::int32_t>::max() &&
      !context.sizes_stand_in) {
    refuse("a batch has at most 2^31 - 1 pixels, got {}", to_string(x.shape()));
  }
  return augmented(as_float32(x));
}

namespace {

class FlipLayer : public AugmentationLayer {
 public:
  FlipLayer(std::string mode, const AugmentationOptions& options)
      : AugmentationLayer("RandomFlip", "random_flip", options), mode_(std::move(mode)) {
    require_one_of(*this, "mode", mode_, {"horizontal", "vertical", "horizontal_and_vertical"});
  }

 private:
  Tensor augmented(const Tensor& images) override {
    const auto sources = [&](int axis, bool flips) {
      const std::int64_t size = images.dim(axis);
      Tensor own = positions(axis, size);
      if (!flips) return own;
      return where(random::bernoulli(key(), {images.dim(0), 1, 1}, 0.5), size - 1 - own, own);
    };
    const Tensor rows = sources(kHeight, mode_ != "horizontal");
    return pixels_at(images, rows, sources(kWidth, mode_ != "vertical"));
  }

  Config config() const override { return with_seed({{"mode", mode_}}); }

  std::string mode_;
};

class CropLayer : public AugmentationLayer {
 public:
  CropLayer(std::int64_t height, std::int64_t width, const AugmentationOptions& options)
      : AugmentationLayer("RandomCrop", "random_crop", options),
        height_(checked_size(*this, "height", height)),
        width_(checked_size(*this, "width", width)) {}

 private:
  Tensor augmented(const Tensor& images) override {
    require_room(images);
    const auto sources = [&](int axis, std::int64_t size) {
      const auto choices = static_cast<std::int32_t>(images.dim(axis) - size + 1);
      return random::integers(key(), {images.dim(0), 1, 1}, 0, choices) + positions(axis, size);
    };
    const Tensor rows = sources(kHeight, height_);
    return pixels_at(images, rows, sources(kWidth, width_));
  }

  Tensor outside_training(const Tensor& images) override {
    require_room(images);
    const Tensor rows = narrow(images, kHeight, (images.dim(kHeight) - height_) / 2, height_);
    return narrow(rows, kWidth, (images.dim(kWidth) - width_) / 2, width_);
  }

  void require_room(const Tensor& images) const {
    if (images.dim(kHeight) >= height_ && images.dim(kWidth) >= width_) return;
    refuse("cannot take {} by {} from images of {} by {}; put ZeroPadding2D before it", height_,
           width_, images.dim(kHeight), images.dim(kWidth));
  }

  Config config() const override { return with_seed({{"height", height_}, {"width", width_}}); }

  std::int64_t height_, width_;
};

class ColorLayer : public AugmentationLayer {
 protected:
  ColorLayer(std::string class_name, std::string_view stem, const FactorRange& factor, double least,
             const ColorOptions& options)
      : AugmentationLayer(std::move(class_name), stem, {options.seed, options.name}),
        factor_(checked("factor", factor, least)),
        values_(options.value_range) {
    if (!(values_.first < values_.second) || !std::isfinite(values_.second - values_.first)) {
      refuse("value_range must be two finite numbers, the lower first, got {} and {}",
             values_.first, values_.second);
    }
  }

  const FactorRange& factor() const { return factor_; }
  double span() const { return values_.second - values_.first; }
  Tensor clipped(const Tensor& images) const { return clip(images, values_.first, values_.second); }

 private:
  Config config() const override {
    return with_seed({{"factor", listed(factor_)}, {"value_range", listed(values_)}});
  }

  FactorRange factor_, values_;
};

class BrightnessLayer : public ColorLayer {
 public:
  BrightnessLayer(const FactorRange& range, const ColorOptions& options)
      : ColorLayer("RandomBrightness", "random_brightness", range, -1, options) {}

 private:
  Tensor augmented(const Tensor& images) override {
    return clipped(images + expand_dims(draw(images, factor()), 3) * span());
  }
};

class ContrastLayer : public ColorLayer {
 public:
  ContrastLayer(const FactorRange& range, const ColorOptions& options)
      : ColorLayer("RandomContrast", "random_contrast", range, 0, options) {}

 private:
  Tensor augmented(const Tensor& images) override {
    const Tensor gain = expand_dims(draw(images, {1 - factor().first, 1 + factor().second}), 3);
    const Tensor centre = mean(images, {kHeight, kWidth}, true);
    return clipped((images - centre) * gain + centre);
  }
};

class NoiseLayer : public UnaryLayer {
 public:
  NoiseLayer(double stddev, const AugmentationOptions& options)
      : UnaryLayer("GaussianNoise", "gaussian_noise", options.name),
        stddev_(stddev),
        seed_(options.seed),
        generator_(add_generator(options.seed)) {
    if (!(stddev >= 0 && stddev <= 1)) refuse("stddev must be from 0 to 1, got {}", stddev);
  }

  bool keeps_mask() const override { return true; }

 private:
  Tensor call(const Tensor& x, CallContext& context) override {
    if (!context.training || stddev_ == 0) return as_float32(x);
    return as_float32(x) + random::normal(generator_.next(), x.shape(), 0, stddev_);
  }

  Config config() const override {
    return {{"stddev", stddev_}, {"seed", or_none<std::int64_t>(seed_)}};
  }

  double stddev_;
  std::optional<std::uint64_t> seed_;
  random::Generator generator_;
};

}  // namespace

RandomFlip::RandomFlip(const std::string& mode, const AugmentationOptions& options)
    : Layer(std::make_shared<FlipLayer>(mode, options)) {}

RandomCrop::RandomCrop(std::int64_t height, std::int64_t width, const AugmentationOptions& options)
    : Layer(std::make_shared<CropLayer>(height, width, options)) {}

RandomBrightness::RandomBrightness(double factor, const ColorOptions& options)
    : RandomBrightness(FactorRange{-factor, factor}, options) {}

RandomBrightness::RandomBrightness(const FactorRange& factor, const ColorOptions& options)
    : Layer(std::make_shared<BrightnessLayer>(factor, options)) {}

RandomContrast::RandomContrast(double factor, const ColorOptions& options)
    : RandomContrast(FactorRange{factor, factor}, options) {}

RandomContrast::RandomContrast(const FactorRange& factor, const ColorOptions& options)
    : Layer(std::make_shared<ContrastLayer>(factor, options)) {}

GaussianNoise::GaussianNoise(double stddev, const AugmentationOptions& options)
    : Layer(std::make_shared<NoiseLayer>(stddev, options)) {}

}  // namespace surefit
