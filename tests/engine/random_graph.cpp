#include "engine/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "core/shape.h"
#include "support/testing.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "surefit/tape.h"
#include "surefit/window_ops.h"

namespace surefit::testing {
namespace {

constexpr std::int64_t kLargestTensor = 40'000;
constexpr std::int64_t kSizes[] = {1, 2, 3, 4, 5, 8, 10, 16, 17, 32, 33, 64, 130};
constexpr std::int64_t kLongSizes[] = {784, 1031, 2048};

// Positions among a graph's arguments and variables.
enum Argument { Features, Targets, Batches, Bytes, Indices };
enum Slot { Weights, Twin, Bias, Square, Key, Counter };

float inverse_root(std::int64_t count) { return 1 / std::sqrt(static_cast<float>(count)); }

/// Runs a recipe's steps. Each takes operands from a pool of float tensors and adds its result.
/// No expression draws twice, since compilers differ in the order in which they evaluate operands.
class Interpreter {
 public:
  Interpreter(const Tensors& arguments, const Variables& variables)
      : arguments_(arguments), variables_(variables) {
    for (const Argument input : {Batches, Targets, Features}) {
      for (GradientTape& tape : tapes_) tape.watch(arguments[input]);
      pool_.push_back(arguments[input]);
    }
  }

  void step(std::uint32_t seed) {
    using Kind = Tensor (Interpreter::*)(const Tensor&);
    using I = Interpreter;
    static constexpr Kind kKinds[] = {
        &I::unary, &I::unary,   &I::binary, &I::binary,   &I::binary,  &I::view,    &I::view,
        &I::cut,   &I::indexed, &I::reduce, &I::reduce,   &I::product, &I::product, &I::drawn,
        &I::read,  &I::write,   &I::write,  &I::gradient, &I::convolve};
    engine_.seed(seed);
    const Kind kind = kKinds[below(std::ssize(kKinds))];
    const Tensor result = (this->*kind)(pick());
    if (result.size() <= kLargestTensor && result.rank() <= 5) pool_.push_back(result);
  }

  Tensors outputs(std::uint32_t seed) {
    engine_.seed(seed);
    Tensors results{pool_.back()};
    for (int i = below(4); i > 0; --i) results.push_back(pool_[below(std::ssize(pool_))]);
    return results;
  }

 private:
  int below(std::int64_t count) { return static_cast<int>(engine_() % count); }
  double threshold() { return 0.1 + below(100'000) * 3.1e-6; }
  Tensor noise(const Shape& shape, double scale = 1) {
    return random_floats(shape, engine_(), -scale, scale);
  }
  /// Mostly the newest value, which makes chains; otherwise any, which makes shared ones.
  Tensor pick() { return below(3) != 0 ? pool_.back() : pool_[below(std::ssize(pool_))]; }
  static Tensor with_axis(const Tensor& x) { return x.rank() == 0 ? expand_dims(x, 0) : x; }

  /// A value from the pool whose shape `fits`, or else a constant of shape `otherwise`.
  Tensor partner(const std::function<bool(const Shape&)>& fits, const Shape& otherwise) {
    Tensors found;
    std::ranges::copy_if(pool_, std::back_inserter(found),
                         [&](const Tensor& x) { return fits(x.shape()); });
    return found.empty() || below(5) == 0 ? noise(otherwise) : found[below(std::ssize(found))];
  }

  Tensor broadcastable_to(const Shape& shape) {
    Shape smaller(shape.begin() + below(std::ssize(shape) + 1), shape.end());
    for (std::int64_t& size : smaller) size = below(3) == 0 ? 1 : size;
    const auto fits = [&](const Shape& other) {
      return other.size() <= shape.size() &&
             std::equal(other.rbegin(), other.rend(), shape.rbegin(),
                        [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
    };
    return partner(fits, smaller);
  }

  Tensor unary(const Tensor& x) {
    const double level = threshold();
    switch (below(12)) {
      case 0: return tanh(x);
      case 1: return sigmoid(x);
      case 2: return relu(x - level);
      case 3: return exp(-square(x));
      case 4: return log1p(square(x));
      case 5: return rsqrt(x * x + 1);
      case 6: return softplus(-x);
      case 7: return clip(x, -level, 2 * level);
      case 8: return (x * 1 + 0) / 1;
      case 9: return stop_gradient(x) * level;
      case 10: return cast(x > level, DType::Float32) - x;
      default: return sin(x) * (exp(Tensor(level)) - 1);
    }
  }

  Tensor binary(const Tensor& x) {
    Tensor a = x;
    Tensor b = broadcastable_to(x.shape());
    if (below(2) == 0) std::swap(a, b);
    const double level = threshold();
    switch (below(7)) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * tanh(b);
      case 3: return a / (1 + b * b);
      case 4: return maximum(a, b + level);
      case 5: return where(a > level, b, -a);
      default: return (a + b) * 0.5 + tanh(b + a);
    }
  }

  Tensor view(const Tensor& x) {
    Shape shape = x.shape();
    switch (below(5)) {
      case 0: {
        std::vector<int> order(x.rank());
        std::iota(order.begin(), order.end(), 0);
        for (int i = x.rank(); i > 1; --i) std::swap(order[i - 1], order[below(i)]);
        return transpose(x, order);
      }
      case 1: return transpose(x);
      case 2: return reshape(x, Shape(shape.rbegin(), shape.rend()));
      case 3: return reshape(x, {-1, std::gcd<std::int64_t>(x.size(), kSizes[below(12)])});
      default: {
        const int axis = below(x.rank() + 1);
        shape.insert(shape.begin() + axis, 1 + below(3));
        return broadcast_to(expand_dims(x, axis), shape);
      }
    }
  }

  Tensor cut(const Tensor& operand) {
    const Tensor x = with_axis(operand);
    const int axis = below(x.rank());
    const int kind = below(4);
    if (kind == 0) {
      std::vector<std::pair<std::int64_t, std::int64_t>> widths(x.rank());
      for (auto& width : widths) width = {below(3), below(2)};
      return pad(x, widths);
    }
    if (kind == 1) {
      const auto fits = [&](Shape other) {
        if (std::ssize(other) == x.rank()) other[axis] = x.dim(axis);
        return other == x.shape();
      };
      return concatenate({partner(fits, x.shape()), x}, axis);
    }
    constexpr std::int64_t kSteps[] = {1, 1, 2, -1, -3};
    std::vector<Slice> slices(axis + 1);
    slices[axis] = {.start = below(x.dim(axis)), .step = kSteps[below(5)]};
    return slice(x, slices);
  }

  Tensor indexed(const Tensor& operand) {
    const Tensor x = with_axis(operand);
    const int axis = below(2) == 0 ? 0 : below(x.rank());
    const std::int64_t most = 1 + kLargestTensor * x.dim(axis) / x.size();
    const Tensor indices =
        mod(slice(arguments_[Indices], {{.stop = most}}), 2 * x.dim(axis)) - x.dim(axis);
    switch (below(4)) {
      case 0: return gather(x, indices, axis);
      case 1: return gather(x, random::permutation(next_key(), x.dim(axis)), axis);
      case 2: {
        const Tensor updates = tanh(gather(x, indices, axis)) / indices.size();
        return scatter_add(x, indices, updates, axis);
      }
      default: return take_along_axis(x, argmax(x + noise(x.shape()), axis, true), axis);
    }
  }

  Tensor reduce(const Tensor& operand) {
    const Tensor x = with_axis(operand);
    const int axis = below(2) == 0 ? x.rank() - 1 : below(x.rank());
    std::vector<int> axes{axis};
    for (int other = 0; other < x.rank(); ++other) {
      if (other != axis && below(4) == 0) axes.push_back(other);
    }
    const bool keep = below(2) == 0;
    switch (below(8)) {
      case 0: {
        const Tensor total = sum(x, axes, keep);
        return total / (x.size() / total.size());
      }
      case 1: return x - mean(x, axes, true);
      case 2: return max(x + noise(x.shape()), axes, keep);
      case 3: return softmax(x, axis);
      case 4: return log_softmax(x, axis);
      case 5: return logsumexp(x, axes, keep);
      case 6: return variance(tanh(x), axes, keep);
      default: return mean(x > threshold(), axes, keep);
    }
  }

  Tensor product(const Tensor& operand) {
    const Tensor x = with_axis(operand);
    const std::int64_t inner = x.dim(-1);
    const int kind = below(4);
    for (const Slot slot : {Weights, Square}) {
      const Variable& weights = variables_[slot];
      if (kind == 0 && weights.shape()[0] == inner) {
        return relu(matmul(x, weights) + variables_[Bias] - threshold());
      }
      if (kind == 1 && weights.shape()[1] == inner) return matmul(x, transpose(weights));
    }
    if (inner > 200) return matmul(x, noise({inner, 3}, inverse_root(inner)));
    const std::int64_t columns = kSizes[below(std::ssize(kSizes))];
    const bool flipped = kind == 2;
    const auto fits = [&](const Shape& other) {
      return other.size() == 2 && other[flipped ? 1 : 0] == inner &&
             element_count(other) / inner * (x.size() / inner) <= kLargestTensor;
    };
    const Tensor other = partner(fits, flipped ? Shape{columns, inner} : Shape{inner, columns});
    return tanh(matmul(x, flipped ? transpose(other) : other) * inverse_root(inner));
  }

  /// The operand as images with one or two spatial axes.
  Tensor convolve(const Tensor& x) {
    Shape shape{x.size()};
    for (int axes = 2 + below(2); axes > 0; --axes) {
      const std::int64_t size = std::gcd(shape[0], kSizes[1 + below(7)]);
      shape[0] /= size;
      shape.insert(shape.begin() + 1, size);
    }
    if (below(2) == 0) std::swap(shape[0], shape[1]);
    Shape kernel(shape.size() - 2);
    for (std::int64_t& taps : kernel) taps = 2 + below(2);
    kernel.insert(kernel.end(), {shape.back(), below(2) == 0 ? shape.back() : 4});
    const Tensor weights = noise(kernel, inverse_root(element_count(kernel) / kernel.back()));
    const Tensor images = reshape(x, shape);
    const Tensor y =
        conv(images, weights, {.strides = {below(4) == 0 ? 2 : 1}, .padding = Padding::Same});
    return y.shape() == shape ? tanh(y + images) : y;
  }

  Tensor next_key() {
    Tensor key = variables_[Key];
    variables_[Key].assign_add(Tensor::from<std::int32_t>({0, 1}));
    return key;
  }

  Tensor drawn(const Tensor& x) {
    switch (below(3)) {
      case 0: return where(random::bernoulli(next_key(), x.shape(), 0.7), x / 0.7, 0);
      case 1: return x * random::uniform(next_key(), x.shape());
      default: return x + random::normal(next_key(), x.shape(), 0, 0.3);
    }
  }

  Tensor read(const Tensor& x) {
    switch (below(4)) {
      case 0: return x + cast(variables_[Counter], DType::Float32) * 0.1;
      case 1: {
        const Tensor rows = mod(arguments_[Indices], arguments_[Bytes].dim(0));
        return gather(arguments_[Bytes], rows) * (1.0 / 255);
      }
      default: return variables_[below(Key)];
    }
  }

  Tensor write(const Tensor& x) {
    const Variable& target = variables_[below(Key)];
    Tensor before = target;
    switch (below(7)) {
      case 0: {
        const Tensor twin = variables_[Twin];
        variables_[Twin].assign(variables_[Weights]);
        variables_[Weights].assign(twin);
        break;
      }
      case 1: variables_[Square].assign(transpose(variables_[Square])); break;
      case 2: target.assign(slice(before, {{.step = -1}}) * 0.9); break;
      case 3: target.assign_sub(0.1 * tanh(slope_of(x, target))); break;
      case 4: target.assign(broadcast_to(broadcastable_to(target.shape()), target.shape())); break;
      case 5:
        variables_[Square].assign(tanh(matmul(variables_[Square], variables_[Square])));
        break;
      default: variables_[Counter].assign_add(1); return x;
    }
    return below(2) == 0 ? before : x;
  }

  /// Each tape records the other's gradients, so that some are of the second order.
  Tensor slope_of(const Tensor& x, const GradientTape::Source& source) {
    const Tensor upstream = noise(x.shape(), inverse_root(x.size()));
    return tapes_[below(2)].gradient(x, source, {Unconnected::Zeros, upstream});
  }

  Tensor gradient(const Tensor& x) {
    if (below(3) == 0) return slope_of(x, variables_[Weights]);
    return slope_of(x, arguments_[below(2) == 0 ? Features : below(Bytes)]);
  }

  const Tensors& arguments_;
  const Variables& variables_;
  GradientTape tapes_[2];
  Tensors pool_;
  std::mt19937 engine_;
};

}  // namespace

GraphRecipe GraphRecipe::from_seed(std::uint32_t seed, int step_count) {
  GraphRecipe recipe{seed, std::vector<std::uint32_t>(step_count)};
  std::ranges::generate(recipe.steps, std::mt19937(seed));
  return recipe;
}

RandomGraph::RandomGraph(GraphRecipe recipe) : recipe_(std::move(recipe)) {
  std::mt19937 engine(recipe_.seed);
  for (std::int64_t* size : {&rows_, &inner_, &columns_}) {
    *size = kSizes[engine() % std::size(kSizes)];
  }
  // A long axis brings in split sums, several threads and several blocks to a row.
  if (engine() % 4 == 0) {
    for (std::int64_t* size : {&rows_, &inner_, &columns_})
      *size = std::min<std::int64_t>(*size, 16);
    std::int64_t& lengthened = engine() % 2 == 0 ? rows_ : inner_;
    lengthened = kLongSizes[engine() % std::size(kLongSizes)];
  }
  for (const Shape& shape : std::vector<Shape>{
           {inner_, columns_}, {inner_, columns_}, {columns_}, {columns_, columns_}}) {
    const float scale = inverse_root(shape[0]);
    variables_.emplace_back(random_floats(shape, engine(), -scale, scale));
  }
  variables_.emplace_back(random::key(recipe_.seed));
  variables_.emplace_back(zeros({}, DType::Int32));
}

Tensors RandomGraph::arguments(std::uint32_t call) const {
  const std::uint32_t seed = recipe_.seed + 8 * call;
  return {random_floats({rows_, inner_}, seed), random_floats({rows_, columns_}, seed + 1),
          random_floats({2, rows_, inner_}, seed + 2),
          cast(random_floats({rows_ + 3, inner_}, seed + 3, 0, 256), DType::UInt8),
          cast(random_floats({rows_}, seed + 4, 0, 1000), DType::Int32)};
}

Tensors RandomGraph::operator()(const Tensors& arguments) const {
  Interpreter interpreter(arguments, variables_);
  for (const std::uint32_t step : recipe_.steps) interpreter.step(step);
  return interpreter.outputs(recipe_.seed);
}

}  // namespace surefit::testing
