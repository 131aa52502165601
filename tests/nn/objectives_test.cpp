// Losses, metrics and optimizers outside `fit`.

#include <cmath>

#include "nn/running_mean.h"
#include "runtime/step.h"
#include "support/keras_reference.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

Tensor floats(const std::vector<float>& values, const Shape& shape) {
  return Tensor::from(values, shape);
}

using Losses = DeviceTest;
ON_EACH_DEVICE(Losses);

TEST_P(Losses, MatchKerasUnderEveryReduction) {
  const auto input = [](const std::string& name) { return keras("loss/" + name).to(device()); };
  const std::pair<Reduction, std::string> reductions[] = {
      {Reduction::Mean, "sum_over_batch_size"}, {Reduction::Sum, "sum"}, {Reduction::None, "none"}};
  for (const auto& [reduction, suffix] : reductions) {
    EXPECT_TRUE(same(MeanSquaredError({reduction})(input("soft"), input("logits")),
                     keras("loss/mse/" + suffix)));
    for (const bool from_logits : {true, false}) {
      const std::string form = (from_logits ? "/logits/" : "/plain/") + suffix;
      SCOPED_TRACE(form);
      const CrossentropyOptions options{from_logits, reduction};
      const Tensor predictions = input(from_logits ? "logits" : "probabilities");
      EXPECT_TRUE(same(BinaryCrossentropy(options)(input("soft"), predictions),
                       keras("loss/binary" + form)));
      EXPECT_TRUE(same(CategoricalCrossentropy(options)(input("soft"), predictions),
                       keras("loss/categorical" + form)));
      EXPECT_TRUE(same(SparseCategoricalCrossentropy(options)(input("classes"), predictions),
                       keras("loss/sparse" + form)));
    }
  }
}

TEST_P(Losses, KeepTheirGradientWhenTheOutputSaturates) {
  const Tensor logits = floats({60, -60}, {1, 2}).to(device());
  GradientTape tape;
  tape.watch(logits);
  const Tensor sparse = SparseCategoricalCrossentropy()(floats({1}, {1}), softmax(logits));
  const Tensor one_hot = CategoricalCrossentropy()(floats({0, 1}, {1, 2}), softmax(logits));
  const Tensor binary = BinaryCrossentropy()(floats({0, 1}, {1, 2}), sigmoid(logits));
  EXPECT_TRUE(close(stack({sparse, one_hot, binary}), {120, 120, 60}));
  EXPECT_TRUE(close(tape.gradient(sparse, logits), {1, -1}));
  EXPECT_TRUE(close(tape.gradient(one_hot, logits), {1, -1}));
  EXPECT_TRUE(close(tape.gradient(binary, logits), {0.5, -0.5}));
}

TEST_P(Losses, RefuseBadClassNumbersEagerlyAndCompiled) {
  const Loss loss = SparseCategoricalCrossentropy({.from_logits = true});
  const auto compiled = compile(
      [&](const Tensors& y) {
        return Tensors{loss(y[0], zeros({2, 3}))};
      },
      {.device = device()});
  for (const Tensor& labels :
       {floats({0, 3}, {2}), floats({0, -1}, {2}), floats({0, 1.5}, {2}), floats({0, NAN}, {2}),
        Tensor::from<std::uint8_t>({0, 255}), Tensor::from<std::int64_t>({0, (1LL << 32) + 1})}) {
    SCOPED_TRACE(to_string(labels));
    EXPECT_TRUE(throws<InputError>([&] { loss(labels, zeros({2, 3})); }, {"row 1", "0 to 2"}));
    EXPECT_THROW(compiled({labels})[0].item(), InputError);
  }
  EXPECT_TRUE(close(compiled({floats({0, 2}, {2})})[0], {std::log(3)}));
}

TEST(Labels, GainOrLoseALastAxisButNeverBroadcast) {
  const Loss mse = MeanSquaredError({.reduction = Reduction::None});
  EXPECT_TRUE(close(mse(floats({1, 2, 3}, {3}), floats({1, 2, 5}, {3, 1})), {0, 0, 4}));
  EXPECT_TRUE(close(mse(floats({1, 2, 3}, {3, 1}), floats({1, 2, 5}, {3})), {0, 0, 4}));
  EXPECT_TRUE(
      close(Loss("sparse_categorical_crossentropy")(zeros({4, 1}), ones({4, 2})), {std::log(2)}));

  EXPECT_TRUE(throws<InputError>([&] { mse(ones({3}), ones({3, 3})); }, {"[3, 3]", "got [3]"}));
  EXPECT_TRUE(throws<InputError>([&] { mse(ones({3, 1}), ones({3, 2})); }, {"got [3, 1]"}));
  EXPECT_TRUE(throws<InputError>(
      [] {
        CategoricalCrossentropy()(ones({3}), ones({3, 4}));
      },
      {"sparse_categorical"}));
  EXPECT_TRUE(throws<InputError>(
      [] {
        CategoricalCrossentropy()(ones({3}), ones({3, 1}));
      },
      {"one class", "binary_crossentropy"}));
  EXPECT_TRUE(throws<InputError>(
      [] {
        SparseCategoricalCrossentropy()(ones({3, 4}), ones({3, 4}));
      },
      {"one-hot"}));
  EXPECT_TRUE(throws<InputError>(
      [] {
        BinaryCrossentropy()(floats({1, 2}, {2}), ones({2, 1}));
      },
      {"row 1 is 2", "0 to 1"}));
  EXPECT_TRUE(throws<InputError>([] { Loss{"hinge"}; }, {"hinge", "mean_squared_error"}));
}

TEST(Metrics, AccuracyFollowsTheShapesAndWeighsRowsEqually) {
  const Metric accuracy = "accuracy";
  EXPECT_TRUE(close(accuracy.result(), {0}));
  const Tensor scores = floats({0.9, 0.1, 0.2, 0.8, 0.6, 0.4}, {3, 2});
  const auto of = [&](const Tensor& labels, const Tensor& predictions) {
    accuracy.reset_state();
    accuracy.update_state(labels, predictions);
    return accuracy.result();
  };
  EXPECT_TRUE(close(of(Tensor::from<std::uint8_t>({0, 1, 1}), scores), {2.0 / 3}));
  EXPECT_TRUE(close(of(floats({1, 0, 0}, {3, 1}), scores), {1.0 / 3}));
  EXPECT_TRUE(close(of(floats({1, 0, 1, 0, 0, 1}, {3, 2}), scores), {1.0 / 3}));
  EXPECT_TRUE(close(of(floats({1, 0, 1}, {3}), floats({0.6, 0.5, 0.4}, {3, 1})), {2.0 / 3}));
  accuracy.update_state(floats({1}, {1}), floats({0.7}, {1, 1}));
  EXPECT_TRUE(close(accuracy.result(), {0.75}));

  const Metric from_logits = metrics::BinaryAccuracy(0);
  from_logits.update_state(floats({1, 0}, {2}), floats({0.1, -0.1}, {2, 1}));
  EXPECT_TRUE(close(from_logits.result(), {1}));

  const Metric error = "mse";
  error.update_state(zeros({2}), floats({1, 3}, {2, 1}));
  error.update_state(zeros({1}), floats({2}, {1, 1}));
  EXPECT_EQ(error.name(), "mse");
  EXPECT_TRUE(close(error.result(), {14.0 / 3}));
}

using RunningMeans = DeviceTest;
ON_EACH_DEVICE(RunningMeans);

TEST_P(RunningMeans, LoseNothingToALargeTotal) {
  // Beside 2^25, a plain float32 sum would drop every one of the later terms.
  for (const DType dtype : {DType::Float32, DType::Int64}) {
    const RunningMean mean("mean", dtype);
    mean.add(full({}, 1 << 25, dtype), 0);
    const Step step([&] { mean.add(ones({}, dtype), 1); }, {.device = device()});
    step.run(4096);
    EXPECT_TRUE(close(mean.result(), {8193}, 0)) << to_string(dtype);
  }
  const RunningMean mean("mean", DType::Float32);
  mean.add(INFINITY, 1);
  mean.add(1.0, 1);
  EXPECT_TRUE(close(mean.result(), {INFINITY}));
}

using Optimizers = DeviceTest;
ON_EACH_DEVICE(Optimizers);

TEST_P(Optimizers, AdamMatchesFloat64EagerlyAndCompiledAsTheRateChanges) {
  const Tensor start = random_floats({5, 3}, 1);
  const Variable eager(start.to(device()));
  const Variable traced(start);
  const Adam eager_adam;
  const Adam traced_adam;
  const auto step = compile(
      [&](const Tensors& gradient) {
        traced_adam.apply(gradient, {traced});
        return Tensors{};
      },
      {.device = device()});

  std::vector<double> w = to_doubles(start);
  std::vector<double> m(w.size());
  std::vector<double> v(w.size());
  for (int t = 1; t <= 6; ++t) {
    const double rate = 0.1 / t;
    const Tensor gradient = random_floats({5, 3}, 10 + t);
    const std::vector<double> g = to_doubles(gradient);
    for (std::size_t i = 0; i < w.size(); ++i) {
      m[i] = 0.9 * m[i] + 0.1 * g[i];
      v[i] = 0.999 * v[i] + 0.001 * g[i] * g[i];
      w[i] -= rate * std::sqrt(1 - std::pow(0.999, t)) / (1 - std::pow(0.9, t)) * m[i] /
              (std::sqrt(v[i]) + 1e-7);
    }
    eager_adam.set_learning_rate(rate);
    traced_adam.set_learning_rate(rate);
    eager_adam.apply({gradient}, {eager});
    step({gradient});
    EXPECT_TRUE(close(eager, w, 2e-5)) << t;
    EXPECT_TRUE(close(traced, w, 2e-5)) << t;
  }
  EXPECT_EQ(step.trace_count(), 1);
  EXPECT_EQ(traced_adam.iterations(), 6);
  EXPECT_FLOAT_EQ(traced_adam.learning_rate(), 0.1 / 6);
}

TEST(OptimizerChecks, RefuseBadArgumentsAndChangeNothing) {
  const Variable a(ones({2}), "a");
  const Variable b(ones({3}), "b");
  const Optimizer sgd = "SGD";
  EXPECT_TRUE(throws<InputError>([&] { sgd.apply({ones({2})}, {a, b}); }, {"1 gradients", "2"}));
  EXPECT_TRUE(throws<InputError>(
      [&] {
        sgd.apply({ones({2}), ones({1})}, {a, b});
      },
      {"\"b\"", "float32[3]", "float32[1]"}));
  EXPECT_TRUE(throws<InputError>([&] { sgd.apply({ones({2}), ones({2})}, {a, a}); }, {"once"}));
  EXPECT_TRUE(close(a, {1, 1}));
  EXPECT_EQ(sgd.iterations(), 0);

  EXPECT_TRUE(throws<InputError>([&] { sgd.set_learning_rate(-1); }, {"learning rate", "-1"}));
  EXPECT_TRUE(throws<InputError>([] { Adam({.learning_rate = NAN}); }, {"learning rate"}));
  EXPECT_TRUE(throws<InputError>([] { Adam({.beta_2 = 1}); }, {"beta_2"}));
  EXPECT_TRUE(throws<InputError>([] { SGD({.momentum = 9}); }, {"momentum", "9"}));
  EXPECT_TRUE(throws<InputError>([] { Optimizer{"lion"}; }, {"lion", "adam, adamw, rmsprop, sgd"}));
}

}  // namespace
}  // namespace surefit::testing
