#pragma once

// What the layers that change images at random share.

#include "nn/layers/arguments.h"
#include "surefit/augmentation_layers.h"

namespace surefit {

class AugmentationLayer : public UnaryLayer {
 protected:
  static constexpr int kHeight = 1;
  static constexpr int kWidth = 2;

  AugmentationLayer(std::string class_name, std::string_view stem,
                    const AugmentationOptions& options);

  virtual Tensor augmented(const Tensor& images) = 0;
  virtual Tensor outside_training(const Tensor& images) { return images; }

  Tensor key() const { return generator_.next(); }
  /// [batch, 1, 1]: a number for each image.
  Tensor draw(const Tensor& images, const FactorRange& range) const;
  /// In rising order. Both ends must be from `least` to 1.
  FactorRange checked(std::string_view role, const FactorRange& range, double least = -1) const;
  Config with_seed(Config config) const;

  /// The numbers of the rows as [1, height, 1], or of the columns as [1, 1, width].
  static Tensor positions(int axis, std::int64_t size);
  /// `rows` and `columns` are int32 within the images, and broadcast to [batch, height, width].
  static Tensor pixels_at(const Tensor& images, const Tensor& rows, const Tensor& columns);
  static std::vector<double> listed(const FactorRange& range) {
    return {range.first, range.second};
  }

 private:
  Tensor call(const Tensor& x, CallContext& context) final;

  std::optional<std::uint64_t> seed_;
  random::Generator generator_;
};

}  // namespace surefit
