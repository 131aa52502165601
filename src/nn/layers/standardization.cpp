// Normalization, whose statistics are the data set's and are not learned.

#include <algorithm>
#include <cmath>

#include "ir/eager_scope.h"
#include "nn/layers/arguments.h"
#include "ops/promotion.h"
#include "surefit/normalization_layers.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

class StandardizationLayer : public UnaryLayer {
 public:
  explicit StandardizationLayer(const NormalizationOptions& options)
      : UnaryLayer("Normalization", "normalization", options.name), options_(options) {
    const auto& means = options.mean;
    const auto& variances = options.variance;
    if (means.size() != variances.size()) {
      refuse("mean and variance must have as many values, got {} and {}", means.size(),
             variances.size());
    }
    if (means.size() > 1 && options.axis.empty())
      refuse("without an axis there is one mean, got {}", means.size());
    for (std::size_t i = 0; i < means.size(); ++i) {
      const auto fits = [](double value) { return std::isfinite(static_cast<float>(value)); };
      if (fits(means[i]) && fits(variances[i]) && variances[i] >= 0) continue;
      refuse("expected a mean and a variance of at least 0 that fit float32, got {} and {}",
             means[i], variances[i]);
    }
  }

  bool keeps_mask() const override { return true; }

  void adapt(const Tensor& data) {
    if (is_given()) refuse("was given its mean and variance, so it cannot adapt");
    if (data.rank() == 0 || data.size() == 0)
      refuse("cannot adapt to {}, which has no samples", to_string(data.shape()));
    build_once({data.shape()});
    const Shape spread = spread_shape(data.shape());
    std::vector<int> others;
    for (int axis = 0; axis < data.rank(); ++axis) {
      if (spread[axis] == 1) others.push_back(axis);
    }
    const EagerScope eager;
    const Tensor wide = cast(data, DType::Float64);
    const auto weight = [&](const Tensor& moment) {
      return reshape(cast(moment, DType::Float32), mean_.shape());
    };
    const Tensor centre = weight(mean(wide, others)), spreads = weight(variance(wide, others));
    if (!all(is_finite(centre + spreads)).item<bool>())
      refuse("cannot adapt to data that holds NaN or infinity; fill in such values first");
    mean_.assign(centre);
    variance_.assign(spreads);
  }

 private:
  static constexpr double kEpsilon = 1e-7;

  bool is_given() const { return !options_.mean.empty(); }

  /// Counted from the front of `input`, in rising order.
  std::vector<int> kept_axes(const Shape& input) const {
    const int rank = static_cast<int>(input.size());
    std::vector<int> axes;
    for (const int given : options_.axis) {
      const int axis = given < 0 ? given + rank : given;
      if (axis < 1 || axis >= rank) {
        refuse("axis {} is not one of the axes after the batch's in {}", given, to_string(input));
      }
      if (std::ranges::count(axes, axis) > 0) refuse("axis {} is given twice", axis);
      axes.push_back(axis);
    }
    std::ranges::sort(axes);
    return axes;
  }

  void build(const Shape& input) override {
    if (is_given()) return;
    Shape sizes;
    for (const int axis : kept_axes(input)) sizes.push_back(input[axis]);
    mean_ = add_weight("mean", sizes, "zeros", false);
    variance_ = add_weight("variance", sizes, "ones", false);
    add_weight("count", {}, "zeros", false);  // Keras saves it, and never uses it.
  }

  /// The shape in which the statistics broadcast against `input`, which they must suit.
  Shape spread_shape(const Shape& input) const {
    const std::vector<int> axes = kept_axes(input);
    Shape spread(input.size(), 1);
    if (options_.mean.size() == 1) return spread;
    const Shape sizes = is_given() ? Shape{std::ssize(options_.mean)} : mean_.shape();
    auto axis = axes.end() - std::ssize(sizes);
    for (const std::int64_t size : sizes) {
      if (input[*axis] != size)
        refuse("has statistics for size {} along axis {}, got {}", size, *axis, to_string(input));
      spread[*axis++] = size;
    }
    return spread;
  }

  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    const Shape spread = spread_shape(x.shape());
    const auto statistic = [&](const std::vector<double>& given, const Variable& stored) {
      if (!is_given()) return reshape(stored, spread);
      return Tensor::from(std::vector<float>(given.begin(), given.end()), spread);
    };
    const Tensor centre = statistic(options_.mean, mean_);
    const Tensor deviation = maximum(sqrt(statistic(options_.variance, variance_)), kEpsilon);
    return options_.invert ? centre + as_float32(x) * deviation
                           : (as_float32(x) - centre) / deviation;
  }

  Config config() const override {
    const auto value = [](const std::vector<double>& values) -> Description::Value {
      if (values.empty()) return {};
      if (values.size() == 1) return values[0];
      return values;
    };
    return {{"axis", options_.axis},
            {"invert", options_.invert},
            {"mean", value(options_.mean)},
            {"variance", value(options_.variance)}};
  }

  NormalizationOptions options_;
  Variable mean_;
  Variable variance_;
};

}  // namespace

Normalization::Normalization(const NormalizationOptions& options)
    : Layer(std::make_shared<StandardizationLayer>(options)) {}

void Normalization::adapt(const Tensor& data) const {
  auto& layer = static_cast<StandardizationLayer&>(LayerImpl::of(*this));
  const auto locked = layer.lock();
  layer.adapt(data);
}

}  // namespace surefit
