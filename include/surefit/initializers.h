#pragma once

// Starting values for weights, with Keras's names, defaults and distributions.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "surefit/tensor.h"

namespace surefit {

class InitializerImpl;

class Initializer {
 public:
  /// By Keras's name, such as "zeros", "he_normal" or "GlorotUniform", with its defaults.
  Initializer(const std::string& name);                              // NOLINT(*-explicit-*)
  Initializer(const char* name) : Initializer(std::string(name)) {}  // NOLINT(*-explicit-*)

  /// float32 values on the CPU. With a seed they are the same on every call; without one, each
  /// call takes `random::next_seed()`.
  Tensor operator()(const Shape& shape) const;

 protected:
  explicit Initializer(std::shared_ptr<const InitializerImpl> impl);

 private:
  friend class InitializerImpl;
  std::shared_ptr<const InitializerImpl> impl_;
};

namespace initializers {

using Seed = std::optional<std::uint64_t>;

struct Zeros : Initializer {
  Zeros();
};
struct Ones : Initializer {
  Ones();
};
struct Constant : Initializer {
  explicit Constant(double value = 0);
};

struct UniformOptions {
  double minval = -0.05;
  double maxval = 0.05;
  Seed seed{};
};
struct RandomUniform : Initializer {
  explicit RandomUniform(const UniformOptions& options = {});
};

struct NormalOptions {
  double mean = 0;
  double stddev = 0.05;
  Seed seed{};
};
struct RandomNormal : Initializer {
  explicit RandomNormal(const NormalOptions& options = {});
};
/// Cut at two standard deviations from the mean.
struct TruncatedNormal : Initializer {
  explicit TruncatedNormal(const NormalOptions& options = {});
};

struct VarianceScalingOptions {
  double scale = 1;
  std::string mode = "fan_in";                    ///< Or "fan_out" or "fan_avg".
  std::string distribution = "truncated_normal";  ///< Or "untruncated_normal" or "uniform".
  Seed seed{};
};
/// Mean 0 and variance scale / fan. The last two axes are the inputs and the outputs.
struct VarianceScaling : Initializer {
  explicit VarianceScaling(const VarianceScalingOptions& options = {});
};

/// Variance 2 / (fan_in + fan_out).
struct GlorotUniform : Initializer {
  explicit GlorotUniform(Seed seed = {});
};
struct GlorotNormal : Initializer {
  explicit GlorotNormal(Seed seed = {});
};
/// Variance 2 / fan_in.
struct HeUniform : Initializer {
  explicit HeUniform(Seed seed = {});
};
struct HeNormal : Initializer {
  explicit HeNormal(Seed seed = {});
};
/// Variance 1 / fan_in.
struct LecunUniform : Initializer {
  explicit LecunUniform(Seed seed = {});
};
struct LecunNormal : Initializer {
  explicit LecunNormal(Seed seed = {});
};

/// Seen as a matrix whose columns are the last axis, it has orthogonal columns of length `gain`,
/// or such rows if there are fewer rows. Needs two axes or more.
struct Orthogonal : Initializer {
  explicit Orthogonal(double gain = 1, Seed seed = {});
};
/// `gain` on the diagonal. Needs two axes.
struct Identity : Initializer {
  explicit Identity(double gain = 1);
};

}  // namespace initializers
}  // namespace surefit
