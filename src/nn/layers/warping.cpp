// RandomTranslation, RandomRotation and RandomZoom, which read an image between its pixels.

#include <numbers>

#include "nn/layers/augmentation.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

class WarpLayer : public AugmentationLayer {
 protected:
  WarpLayer(std::string class_name, std::string_view stem, const WarpOptions& options)
      : AugmentationLayer(std::move(class_name), stem, {options.seed, options.name}),
        options_(options) {
    require_one_of(*this, "fill_mode", options.fill_mode,
                   {"reflect", "constant", "nearest", "wrap"});
    require_one_of(*this, "interpolation", options.interpolation, {"bilinear", "nearest"});
  }

  /// Reads each pixel from a place that is `down` and `across` from its own. Both broadcast to
  /// [batch, height, width].
  Tensor displaced(const Tensor& images, const Tensor& down, const Tensor& across) const {
    const std::vector<Tap> columns = taps(kWidth, images.dim(kWidth), across);
    Tensor total = 0;
    for (const Tap& row : taps(kHeight, images.dim(kHeight), down)) {
      for (const Tap& column : columns) {
        Tensor value = pixels_at(images, row.source, column.source);
        if (options_.fill_mode == "constant") {
          const Tensor inside = expand_dims(logical_and(row.inside, column.inside), 3);
          value = where(inside, value, options_.fill_value);
        }
        total = total + value * expand_dims(row.weight * column.weight, 3);
      }
    }
    return total;
  }

  /// How far each row or column is from the middle one.
  static Tensor from_centre(const Tensor& images, int axis) {
    const std::int64_t size = images.dim(axis);
    return cast(positions(axis, size), DType::Float32) - static_cast<double>(size - 1) / 2;
  }

  Config with_options(Config config) const {
    config["fill_mode"] = options_.fill_mode;
    config["interpolation"] = options_.interpolation;
    config["fill_value"] = options_.fill_value;
    return with_seed(std::move(config));
  }

 private:
  /// One of the neighbours that a pixel is mixed from, along one axis.
  struct Tap {
    Tensor source;  ///< Within the image.
    Tensor inside;  ///< Whether it was so before it was folded in.
    Tensor weight;
  };

  Tensor folded(const Tensor& position, std::int64_t size) const {
    if (options_.fill_mode == "wrap") return mod(position, size);
    if (options_.fill_mode != "reflect") return clip(position, 0, size - 1);
    const Tensor turn = mod(position, 2 * size);
    return minimum(turn, 2 * size - 1 - turn);
  }

  std::vector<Tap> taps(int axis, std::int64_t size, const Tensor& offset) const {
    const auto tap = [&](const Tensor& whole, const Tensor& weight) {
      const Tensor position = positions(axis, size) + cast(whole, DType::Int32);
      return Tap{folded(position, size), logical_and(position >= 0, position < size), weight};
    };
    if (options_.interpolation == "nearest") return {tap(round(offset), ones({1, 1, 1}))};
    const Tensor below = floor(offset);
    return {tap(below, 1 - (offset - below)), tap(below + 1, offset - below)};
  }

  WarpOptions options_;
};

class TranslationLayer : public WarpLayer {
 public:
  TranslationLayer(const FactorRange& height, const FactorRange& width, const WarpOptions& options)
      : WarpLayer("RandomTranslation", "random_translation", options),
        height_(checked("height_factor", height)),
        width_(checked("width_factor", width)) {}

 private:
  Tensor augmented(const Tensor& images) override {
    const Tensor down = -draw(images, height_) * images.dim(kHeight);
    return displaced(images, down, -draw(images, width_) * images.dim(kWidth));
  }

  Config config() const override {
    return with_options({{"height_factor", listed(height_)}, {"width_factor", listed(width_)}});
  }

  FactorRange height_, width_;
};

class RotationLayer : public WarpLayer {
 public:
  RotationLayer(const FactorRange& factor, const WarpOptions& options)
      : WarpLayer("RandomRotation", "random_rotation", options),
        factor_(checked("factor", factor)) {}

 private:
  Tensor augmented(const Tensor& images) override {
    const Tensor angle = draw(images, factor_) * (2 * std::numbers::pi);
    const Tensor y = from_centre(images, kHeight), x = from_centre(images, kWidth);
    const Tensor sine = sin(angle), versine = 1 - cos(angle);
    return displaced(images, sine * x - versine * y, -sine * y - versine * x);
  }

  Config config() const override { return with_options({{"factor", listed(factor_)}}); }

  FactorRange factor_;
};

class ZoomLayer : public WarpLayer {
 public:
  ZoomLayer(const FactorRange& height, const std::optional<FactorRange>& width,
            const WarpOptions& options)
      : WarpLayer("RandomZoom", "random_zoom", options),
        height_(checked_zoom("height_factor", height)) {
    if (width) width_ = checked_zoom("width_factor", *width);
  }

 private:
  FactorRange checked_zoom(std::string_view role, const FactorRange& range) const {
    const FactorRange ends = checked(role, range);
    if (ends.first == -1) refuse("{} must stay above -1, at which one pixel fills the image", role);
    return ends;
  }

  Tensor augmented(const Tensor& images) override {
    const Tensor taller = draw(images, height_);
    const Tensor wider = width_ ? draw(images, *width_) : taller;
    return displaced(images, taller * from_centre(images, kHeight),
                     wider * from_centre(images, kWidth));
  }

  Config config() const override {
    return with_options({{"height_factor", listed(height_)},
                         {"width_factor", width_ ? listed(*width_) : Description::Value()}});
  }

  FactorRange height_;
  std::optional<FactorRange> width_;
};

}  // namespace

RandomTranslation::RandomTranslation(double height_factor, double width_factor,
                                     const WarpOptions& options)
    : RandomTranslation(Range{-height_factor, height_factor}, Range{-width_factor, width_factor},
                        options) {}

RandomTranslation::RandomTranslation(const Range& height_factor, const Range& width_factor,
                                     const WarpOptions& options)
    : Layer(std::make_shared<TranslationLayer>(height_factor, width_factor, options)) {}

RandomRotation::RandomRotation(double factor, const WarpOptions& options)
    : RandomRotation(FactorRange{-factor, factor}, options) {}

RandomRotation::RandomRotation(const FactorRange& factor, const WarpOptions& options)
    : Layer(std::make_shared<RotationLayer>(factor, options)) {}

RandomZoom::RandomZoom(double height_factor, const WarpOptions& options)
    : RandomZoom(FactorRange{-height_factor, height_factor}, std::nullopt, options) {}

RandomZoom::RandomZoom(const FactorRange& height_factor,
                       const std::optional<FactorRange>& width_factor, const WarpOptions& options)
    : Layer(std::make_shared<ZoomLayer>(height_factor, width_factor, options)) {}

}  // namespace surefit
