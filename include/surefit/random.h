#pragma once

// Counter-based random numbers. A draw is a pure function of its key and the element's position,
// so a key gives the same bits on every device, compiled or not.

#include <cstdint>

#include "surefit/tensor.h"
#include "surefit/variable.h"

namespace surefit::random {

/// A key: an int32 tensor of shape [2], holding the low and the high half of `seed`.
/// Draws run on the key's device.
Tensor key(std::uint64_t seed);

/// int32 with all 32 bits random. Element i is word i % 4 of Philox4x32-10 for the counter
/// (i / 4, 0, 0, 0).
Tensor bits(const Tensor& key, const Shape& shape);
/// float32 in [low, high).
Tensor uniform(const Tensor& key, const Shape& shape, double low = 0, double high = 1);
Tensor normal(const Tensor& key, const Shape& shape, double mean = 0, double stddev = 1);
/// A normal distribution cut at two standard deviations from the mean.
Tensor truncated_normal(const Tensor& key, const Shape& shape, double mean = 0, double stddev = 1);
/// bool, true with the given probability.
Tensor bernoulli(const Tensor& key, const Shape& shape, double probability);
/// int32 in [low, high).
Tensor integers(const Tensor& key, const Shape& shape, std::int32_t low, std::int32_t high);
/// 0, 1, ..., count - 1 as int32, in a random order.
Tensor permutation(const Tensor& key, std::int64_t count);

/// A source of keys whose state is a variable, so that a compiled function draws new numbers on
/// every call. Copies share the state.
class Generator {
 public:
  /// Seeded by `next_seed()`.
  Generator();
  explicit Generator(std::uint64_t seed);

  /// A new key. The state's second word rises by one.
  Tensor next() const;
  const Variable& state() const { return state_; }

 private:
  Variable state_;
};

/// Restarts the sequence that `next_seed` returns. Call it before building a model to repeat a
/// run bit for bit on one device. Without it the sequence starts from system entropy.
void set_seed(std::uint64_t seed);
/// The seed for the next initializer, dropout layer or shuffle that was given none.
std::uint64_t next_seed();

}  // namespace surefit::random
