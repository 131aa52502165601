#include "surefit/random.h"

#include <cmath>
#include <limits>
#include <mutex>
#include <numbers>
#include <optional>
#include <random>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "surefit/ops.h"

namespace surefit::random {
namespace {

SUREFIT_OP(kBits, "random_bits", OpKind::RandomBits, shape_from<ShapeAttrs>, no_gradient);
SUREFIT_OP(kPermutation, "permutation", OpKind::Permutation, shape_from<ShapeAttrs>, no_gradient);
SUREFIT_OP(kShiftRight, elementwise("shift_right", ScalarOp::ShiftRight, no_gradient));

Tensor draw(const OpDef& op, const Tensor& key, const Shape& shape) {
  if (type_of(key) != TensorType{{2}, DType::Int32}) {
    fail("{}: a key is int32[2], got {}; make one with random::key", op.name,
         to_string(type_of(key)));
  }
  return invoke(op, {key}, ShapeAttrs{shape});
}

/// The top 24 bits, which a float32 holds exactly, as a fraction in [0, 1).
Tensor fraction(const Tensor& random_bits) {
  return cast(invoke(kShiftRight, {random_bits, 8}), DType::Float32) * 0x1p-24;
}

/// For |y| up to 0.96: a closed-form estimate good to 0.2%, then two steps of Newton's method.
Tensor inverse_erf(const Tensor& y) {
  constexpr double kShape = 0.147;
  const Tensor log_term = log1p(-square(y));
  const Tensor middle = 2 / (std::numbers::pi * kShape) + log_term * 0.5;
  Tensor x = sign(y) * sqrt(relu(sqrt(square(middle) - log_term / kShape) - middle));
  for (int step = 0; step < 2; ++step)
    x = x - (erf(x) - y) * exp(square(x)) * (0.5 / std::numbers::inv_sqrtpi);
  return x;
}

std::mutex seed_mutex;
std::optional<std::mt19937_64> seed_sequence;

}  // namespace

Tensor key(std::uint64_t seed) {
  return Tensor::from<std::int32_t>(
      {static_cast<std::int32_t>(seed), static_cast<std::int32_t>(seed >> 32)});
}

Tensor bits(const Tensor& key, const Shape& shape) { return draw(kBits, key, shape); }

Tensor uniform(const Tensor& key, const Shape& shape, double low, double high) {
  if (!(low <= high)) fail("uniform: low ({}) must not be above high ({})", low, high);
  Tensor unit = fraction(bits(key, shape));
  if (low == 0 && high == 1) return unit;
  // Rounding could otherwise reach `high` itself.
  return minimum(unit * (high - low) + low,
                 std::nextafter(static_cast<float>(high), static_cast<float>(low)));
}

Tensor normal(const Tensor& key, const Shape& shape, double mean, double stddev) {
  // The Box-Muller transform.
  const Tensors draws = split(fraction(bits(key, {2, element_count(shape)})), 2);
  const Tensor unit = sqrt(-2 * log1p(-draws[0])) * cos(2 * std::numbers::pi * draws[1]);
  return reshape(unit * stddev + mean, shape);
}

Tensor truncated_normal(const Tensor& key, const Shape& shape, double mean, double stddev) {
  const double edge = std::erf(std::numbers::sqrt2);
  return clip(inverse_erf(uniform(key, shape, -edge, edge)) * std::numbers::sqrt2, -2, 2) * stddev +
         mean;
}

Tensor bernoulli(const Tensor& key, const Shape& shape, double probability) {
  if (!(probability >= 0 && probability <= 1))
    fail("bernoulli: a probability is from 0 to 1, got {}", probability);
  // The bits are uniform over all int32 values, so one comparison decides.
  const std::int64_t threshold =
      std::llround(probability * 0x1p32) + std::numeric_limits<std::int32_t>::min();
  return bits(key, shape) < threshold;
}

Tensor integers(const Tensor& key, const Shape& shape, std::int32_t low, std::int32_t high) {
  if (low >= high) fail("integers: low ({}) must be below high ({})", low, high);
  // 64 bits a number leave the remainder no measurable bias.
  const Tensors words = split(cast(bits(key, {2, element_count(shape)}), DType::Int64), 2);
  const Tensor wide = words[0] * (std::int64_t{1} << 32) + words[1];
  return reshape(cast(mod(wide, std::int64_t{high} - low) + low, DType::Int32), shape);
}

Tensor permutation(const Tensor& key, std::int64_t count) {
  if (count < 0 || count > std::numeric_limits<std::int32_t>::max()) {
    fail("permutation: the count must be from 0 to 2^31 - 1, got {}", count);
  }
  return draw(kPermutation, key, {count});
}

Generator::Generator() : Generator(next_seed()) {}

// Generators with neighbouring seeds differ in their first word, which never changes.
Generator::Generator(std::uint64_t seed) : state_(key(seed), "seed", false) {}

Tensor Generator::next() const {
  Tensor current = state_.value();
  state_.assign(current + arange(2, DType::Int32, state_.device()));
  return current;
}

void set_seed(std::uint64_t seed) {
  const std::lock_guard lock(seed_mutex);
  seed_sequence.emplace(seed);
}

std::uint64_t next_seed() {
  const std::lock_guard lock(seed_mutex);
  if (!seed_sequence) {
    std::random_device entropy;
    seed_sequence.emplace(std::uint64_t{entropy()} << 32 | entropy());
  }
  return (*seed_sequence)();
}

}  // namespace surefit::random
