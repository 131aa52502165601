#include "surefit/initializers.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "core/shape.h"
#include "ir/eager_scope.h"
#include "nn/inspect.h"
#include "nn/names.h"
#include "surefit/ops.h"
#include "surefit/random.h"

namespace surefit {

class InitializerImpl {
 public:
  static const InitializerImpl& of(const Initializer& initializer) { return *initializer.impl_; }

  Description description;
  std::function<Tensor(const Shape&)> make;
};

namespace initializers {
namespace {

using Impl = std::shared_ptr<const InitializerImpl>;

Impl fixed(Description description, std::function<Tensor(const Shape&)> make) {
  return std::make_shared<InitializerImpl>(
      InitializerImpl{std::move(description), std::move(make)});
}

Impl drawn(Description description, Seed seed,
           std::function<Tensor(const Tensor& key, const Shape&)> draw) {
  description.config["seed"] = or_none<std::int64_t>(seed);
  return fixed(std::move(description), [seed, draw = std::move(draw)](const Shape& shape) {
    return draw(random::key(seed ? *seed : random::next_seed()), shape);
  });
}

Impl constant(Description description, double value) {
  return fixed(std::move(description), [value](const Shape& shape) { return full(shape, value); });
}

Impl normal(const char* class_name, const NormalOptions& options, decltype(&random::normal) draw) {
  if (!(options.stddev >= 0)) {
    fail("{}: stddev cannot be negative, got {}", class_name, options.stddev);
  }
  return drawn({class_name, {{"mean", options.mean}, {"stddev", options.stddev}}}, options.seed,
               [options, draw](const Tensor& key, const Shape& shape) {
                 return draw(key, shape, options.mean, options.stddev);
               });
}

double fan(const Shape& shape, const std::string& mode) {
  const std::size_t rank = shape.size();
  if (rank < 2) return static_cast<double>(element_count(shape));
  const std::int64_t window = element_count(shape, 0, rank - 2);
  const auto in = static_cast<double>(window * shape[rank - 2]);
  const auto out = static_cast<double>(window * shape[rank - 1]);
  if (mode == "fan_avg") return (in + out) / 2;
  return mode == "fan_in" ? in : out;
}

Impl variance_scaling(Description description, const VarianceScalingOptions& options) {
  const auto& [scale, mode, distribution, seed] = options;
  if (!(scale > 0)) fail("VarianceScaling: scale must be positive, got {}", scale);
  if (mode != "fan_in" && mode != "fan_out" && mode != "fan_avg") {
    fail("VarianceScaling: unknown mode \"{}\": expected fan_in, fan_out or fan_avg", mode);
  }
  // Keras reads "normal" as the truncated one.
  if (distribution != "uniform" && distribution != "untruncated_normal" &&
      distribution != "truncated_normal" && distribution != "normal") {
    fail(
        "VarianceScaling: unknown distribution \"{}\": expected truncated_normal, "
        "untruncated_normal or uniform",
        distribution);
  }
  return drawn(std::move(description), seed, [options](const Tensor& key, const Shape& shape) {
    const double stddev = std::sqrt(options.scale / std::max(1.0, fan(shape, options.mode)));
    if (options.distribution == "uniform") {
      const double limit = std::sqrt(3.0) * stddev;
      return random::uniform(key, shape, -limit, limit);
    }
    if (options.distribution == "untruncated_normal") return random::normal(key, shape, 0, stddev);
    constexpr double kTruncatedStddev = 0.87962566103423978;  // Of a unit normal cut at 2.
    return random::truncated_normal(key, shape, 0, stddev / kTruncatedStddev);
  });
}

/// Gram-Schmidt on Gaussian vectors, which gives every orthonormal frame the same chance.
Tensor orthonormal_rows(const Tensor& key, std::int64_t count, std::int64_t length) {
  const std::vector<float> draws = random::normal(key, {count, length}).to_vector<float>();
  std::vector<double> rows(draws.begin(), draws.end());
  for (std::int64_t i = 0; i < count; ++i) {
    double* row = rows.data() + i * length;
    for (std::int64_t j = 0; j < i; ++j) {
      const double* earlier = rows.data() + j * length;
      const double overlap = std::transform_reduce(row, row + length, earlier, 0.0);
      for (std::int64_t k = 0; k < length; ++k) row[k] -= overlap * earlier[k];
    }
    const double norm = std::sqrt(std::transform_reduce(row, row + length, row, 0.0));
    for (std::int64_t k = 0; k < length; ++k) row[k] /= norm;
  }
  return Tensor::from(std::vector<float>(rows.begin(), rows.end()), {count, length});
}

Tensor orthogonal(const Tensor& key, const Shape& shape) {
  if (shape.size() < 2) fail("Orthogonal: expected two axes or more, got {}", to_string(shape));
  const std::int64_t rows = element_count(shape, 0, shape.size() - 1);
  const std::int64_t columns = shape.back();
  const Tensor frame = orthonormal_rows(key, std::min(rows, columns), std::max(rows, columns));
  return reshape(rows <= columns ? frame : transpose(frame), shape);
}

template <class T>
Initializer with_defaults() {
  return T();
}

constexpr Named<Initializer (*)()> kInitializers[] = {
    {"constant", with_defaults<Constant>},
    {"glorot_normal", with_defaults<GlorotNormal>},
    {"glorot_uniform", with_defaults<GlorotUniform>},
    {"he_normal", with_defaults<HeNormal>},
    {"he_uniform", with_defaults<HeUniform>},
    {"identity", with_defaults<Identity>, "IdentityInitializer"},
    {"lecun_normal", with_defaults<LecunNormal>},
    {"lecun_uniform", with_defaults<LecunUniform>},
    {"ones", with_defaults<Ones>, "one"},
    {"orthogonal", with_defaults<Orthogonal>, "OrthogonalInitializer"},
    {"random_normal", with_defaults<RandomNormal>, "normal"},
    {"random_uniform", with_defaults<RandomUniform>, "uniform"},
    {"truncated_normal", with_defaults<TruncatedNormal>},
    {"variance_scaling", with_defaults<VarianceScaling>},
    {"zeros", with_defaults<Zeros>, "zero"},
};

}  // namespace

Zeros::Zeros() : Initializer(constant({"Zeros"}, 0)) {}
Ones::Ones() : Initializer(constant({"Ones"}, 1)) {}
Constant::Constant(double value) : Initializer(constant({"Constant", {{"value", value}}}, value)) {}

RandomUniform::RandomUniform(const UniformOptions& options)
    : Initializer(drawn({"RandomUniform", {{"minval", options.minval}, {"maxval", options.maxval}}},
                        options.seed, [options](const Tensor& key, const Shape& shape) {
                          return random::uniform(key, shape, options.minval, options.maxval);
                        })) {
  if (!(options.minval <= options.maxval)) {
    fail("RandomUniform: minval {} is above maxval {}", options.minval, options.maxval);
  }
}

RandomNormal::RandomNormal(const NormalOptions& options)
    : Initializer(normal("RandomNormal", options, random::normal)) {}
TruncatedNormal::TruncatedNormal(const NormalOptions& options)
    : Initializer(normal("TruncatedNormal", options, random::truncated_normal)) {}

VarianceScaling::VarianceScaling(const VarianceScalingOptions& options)
    : Initializer(variance_scaling({"VarianceScaling",
                                    {{"scale", options.scale},
                                     {"mode", options.mode},
                                     {"distribution", options.distribution}}},
                                   options)) {}

GlorotUniform::GlorotUniform(Seed seed)
    : Initializer(variance_scaling({"GlorotUniform"}, {1, "fan_avg", "uniform", seed})) {}
GlorotNormal::GlorotNormal(Seed seed)
    : Initializer(variance_scaling({"GlorotNormal"}, {1, "fan_avg", "truncated_normal", seed})) {}
HeUniform::HeUniform(Seed seed)
    : Initializer(variance_scaling({"HeUniform"}, {2, "fan_in", "uniform", seed})) {}
HeNormal::HeNormal(Seed seed)
    : Initializer(variance_scaling({"HeNormal"}, {2, "fan_in", "truncated_normal", seed})) {}
LecunUniform::LecunUniform(Seed seed)
    : Initializer(variance_scaling({"LecunUniform"}, {1, "fan_in", "uniform", seed})) {}
LecunNormal::LecunNormal(Seed seed)
    : Initializer(variance_scaling({"LecunNormal"}, {1, "fan_in", "truncated_normal", seed})) {}

Orthogonal::Orthogonal(double gain, Seed seed)
    : Initializer(drawn({"Orthogonal", {{"gain", gain}}}, seed,
                        [gain](const Tensor& key, const Shape& shape) {
                          return orthogonal(key, shape) * gain;
                        })) {}

Identity::Identity(double gain)
    : Initializer(fixed({"Identity", {{"gain", gain}}}, [gain](const Shape& shape) {
        if (shape.size() != 2) fail("Identity: expected two axes, got {}", to_string(shape));
        return one_hot(arange(shape[0]), shape[1]) * gain;
      })) {}

}  // namespace initializers

Initializer::Initializer(std::shared_ptr<const InitializerImpl> impl) : impl_(std::move(impl)) {}

Initializer::Initializer(const std::string& name)
    : Initializer(
          look_up<Initializer (*)()>("initializer", name, initializers::kInitializers).value()) {}

Tensor Initializer::operator()(const Shape& shape) const {
  const EagerScope eager;
  return impl_->make(shape);
}

Description describe(const Initializer& initializer) {
  return InitializerImpl::of(initializer).description;
}

}  // namespace surefit
