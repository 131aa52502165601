// Each guard, on a run that must trip it and on a near neighbour that must not.

#include <algorithm>
#include <cmath>

#include "core/refusal.h"
#include "diagnostics/guards/numbers.h"
#include "guards/guard_fixture.h"
#include "support/files.h"

namespace surefit::testing {
namespace {

Tensor with(const Tensor& array, std::int64_t place, float value) {
  std::vector<float> values = array.to_vector<float>();
  values[place] = value;
  return Tensor::from(values, array.shape());
}

ON_EACH_DEVICE(Guard);

TEST_P(Guard, NamesASummedLossAndKeepsTheLastGoodWeights) {
  const auto line = [](Reduction reduction) {
    Sequential model{Dense(1, "linear", {.use_bias = false, .kernel_initializer = "ones"})};
    model.compile({.optimizer = SGD({.learning_rate = 0.25}),
                   .loss = MeanSquaredError({.reduction = reduction})});
    return model;
  };
  const FitOptions options = here({.epochs = 9, .batch_size = 10});
  Sequential summed = line(Reduction::Sum);
  // The weight is (-4)^n after n steps. Ten rows log 100 w^2, which passes 2^128 at n = 31.
  EXPECT_TRUE(message_has(stop([&] {
                            summed.fit(ones({50, 1}), zeros({50}), options);
                          }),
                          {"epoch 7, at step 2", "summed", "0.25 by the batch size, 10", "grown"}));
  EXPECT_EQ(summed.setup().optimizer.iterations(), 30);
  EXPECT_TRUE(close(summed.weights()[0], {std::pow(4.0, 30)}));
  EXPECT_TRUE(line(Reduction::Mean).fit(ones({50, 1}), zeros({50}), options).findings.empty());
}

TEST_P(Guard, FindsTheRowThatTheSampleMissedAndLeavesTheStateOfTheStepBefore) {
  const Tensor x = points(20000);
  const std::vector<std::int64_t> sampled = guards::sample_of(x, 0, 20000).rows;
  std::int64_t row = 12000;
  while (std::ranges::binary_search(sampled, row)) ++row;
  const auto net = [] {
    random::set_seed(2);
    Sequential model{Input({4}), Dense(4, "tanh", {.name = "first"}), Dropout(0.1), Dense(1)};
    model.compile({.loss = "mse"});
    return model;
  };
  const FitOptions options = here({.batch_size = 1000, .shuffle = false});
  Sequential model = net();
  EXPECT_TRUE(message_has(stop([&] { model.fit(with(x, row * 4, NAN), zeros({20000}), options); }),
                          {"epoch 1, at step 13", "Dense \"first\""}));
  EXPECT_TRUE(says({"row " + std::to_string(row) + " of the input", "NaN"}));

  Sequential shorter = net();
  shorter.fit(points(12000), zeros({12000}), options);
  for (std::size_t i = 0; i < 4; ++i) EXPECT_TRUE(same(model.weights()[i], shorter.weights()[i]));
  EXPECT_TRUE(same(model.setup().optimizer.variables().back(),
                   shorter.setup().optimizer.variables().back()));
}

TEST_P(Guard, StopsForWeightsThatTheLastStepSpoilsBeforeTheyAreSaved) {
  const ScratchFolder folder;
  const auto line = [](double rate) {
    Sequential model{Dense(1, "linear", {.kernel_initializer = "ones"})};
    model.compile({.optimizer = SGD({.learning_rate = rate}), .loss = "mse"});
    return model;
  };
  FitOptions options = here({.run_dir = folder.path()});
  Sequential model = line(1e38);
  EXPECT_TRUE(message_has(stop([&] {
                            model.fit(ones({4, 2}), zeros({4}), options);
                          }),
                          {"kernel\" became non-finite", "at step 1", "the optimizer"}));
  EXPECT_TRUE(close(model.weights()[0], {1, 1}));
  options.resume = true;
  Sequential resumed = line(1e38);
  stop([&] { resumed.fit(ones({4, 2}), zeros({4}), options); });
  EXPECT_TRUE(close(resumed.weights()[0], {1, 1}));
  EXPECT_TRUE(ids(line(1e38), line(1e38).setup(), ones({4, 2}), zeros({4}),
                  {.disabled_checks = {"non-finite"}})
                  .empty());
}

TEST_P(Guard, RefusesALabelThatIsNoClass) {
  const Tensor y = cast(classes_of(points()), DType::Float32);
  try {
    ids({Dense(3, "softmax")}, {.loss = kSparse}, points(), with(y, 77, 3));
    FAIL() << "nothing was thrown";
  } catch (const Refusal& error) {
    EXPECT_STREQ(error.id(), "label-out-of-range");
    EXPECT_TRUE(message_has(error.what(), {"row 77 is 3", "0 to 2"}));
  }
  EXPECT_EQ(ids({Dense(3, "softmax")}, {.loss = kSparse}, points(), with(y, 77, 2)), Ids());
}

/// These judge on the host, whatever the device.
class HostGuard : public Guard {};
INSTANTIATE_TEST_SUITE_P(On, HostGuard, ::testing::Values("Cpu"));

TEST_P(HostGuard, SeesWrongActivationsAndLosses) {
  const Tensor x = points();
  const Tensor y = classes_of(x);
  const Loss logits = SparseCategoricalCrossentropy({.from_logits = true});
  EXPECT_EQ(ids({Dense(3, "softmax")}, {.loss = logits}, x, y), Ids{"double-softmax"});
  EXPECT_EQ(ids({Dense(3, "softmax"), Activation("softmax")}, {.loss = kSparse}, x, y),
            Ids{"double-softmax"});
  EXPECT_EQ(ids({Dense(3, "softmax"), Dense(3)}, {.loss = logits}, x, y), Ids());
  EXPECT_EQ(ids({Dense(3)}, {.loss = kSparse}, x, y), Ids{"loss-mismatch"});

  const Tensor yes = cast(y > 0, DType::Float32);
  EXPECT_EQ(ids({Dense(1, "softmax")}, {.loss = "bce"}, x, yes, {.epochs = 9}),
            Ids{"single-unit-softmax"});
  EXPECT_EQ(ids({Dense(1, "sigmoid")}, {.loss = "bce"}, x, yes), Ids());
  EXPECT_EQ(ids({Dense(1, "sigmoid")}, {.loss = "mse"}, x, y), Ids{"loss-mismatch"});
  EXPECT_TRUE(says({"from 0 to 2", "sigmoid"}));
  EXPECT_EQ(ids({Dense(1)}, {.loss = "mse"}, x, y * 1000), Ids());

  const Tensor tags = cast(x > 0, DType::Float32);
  const char* categorical = "categorical_crossentropy";
  EXPECT_EQ(ids({Dense(4, "softmax")}, {.loss = categorical}, x, tags), Ids{"loss-mismatch"});
  EXPECT_EQ(ids({Dense(4, "sigmoid")}, {.loss = "bce"}, x, tags), Ids());
  EXPECT_EQ(ids({Dense(4, "softmax")}, {.loss = categorical}, x, softmax(x)), Ids());
}

TEST_P(HostGuard, SeesInputsThatAreNotScaled) {
  const Tensor bytes = cast(points() * 127 + 128, DType::UInt8);
  const auto after = [&](const Layer& first) {
    return ids({first, Flatten(), Dense(1)}, {.loss = "mse"}, bytes, zeros({256}));
  };
  EXPECT_EQ(after(Dropout(0.1)), Ids{"unscaled-input"});
  EXPECT_EQ(after(Rescaling(1.0 / 255)), Ids());
  EXPECT_EQ(after(BatchNormalization()), Ids());
  EXPECT_EQ(after(Embedding(256, 2)), Ids());
}

TEST_P(HostGuard, SeesSkewedClasses) {
  const Tensor x = points(400);
  const Tensor row = arange(400);
  const auto on = [&](const Tensor& y, const FitOptions& options = {}) {
    return ids({Dense(1, "sigmoid")}, {.loss = "bce"}, x, cast(y, DType::Int32), options);
  };
  const Tensor rare = equal(mod(row, 25), 0);
  EXPECT_EQ(on(rare), Ids{"class-imbalance"});
  EXPECT_TRUE(says({"class 0 has 96.0%"}));
  EXPECT_EQ(on(rare, {.class_weight = {{1, 24}}}), Ids());
  EXPECT_EQ(on(rare, {.disabled_checks = {"class-imbalance"}}), Ids());
  EXPECT_EQ(on(row >= 200, {.validation_split = 0.2}), Ids{"skewed-validation-split"});
  EXPECT_TRUE(says({"class 1 has 100%", "38%"}));
  EXPECT_EQ(on(equal(mod(row, 4), 0), {.validation_split = 0.2}), Ids());
}

TEST_P(HostGuard, SeesRunsThatDoNotLearn) {
  const Tensor x = points();
  const Tensor y = classes_of(x);
  const auto setup = [](double rate) {
    return TrainingSetup{.optimizer = Adam({.learning_rate = rate}), .loss = kSparse};
  };
  const Sequential dead{Dense(8, "relu", {.kernel_initializer = "zeros", .name = "dead"}),
                        Dense(3, "softmax")};
  EXPECT_EQ(ids(dead, setup(0.01), x, y, {.epochs = 4}), Ids{"no-gradient"});
  EXPECT_TRUE(says({"Dense \"dead\"", "32 steps"}));
  const Layer frozen = Dense(8, "relu");
  frozen.set_trainable(false);
  EXPECT_EQ(ids({frozen, Dense(3, "softmax")}, setup(0.01), x, y, {.epochs = 12}),
            Ids{"frozen-random-weights"});

  EXPECT_EQ(ids({Dense(3, "softmax")}, setup(0), x, y, {.epochs = 4}), Ids{"not-learning"});
  EXPECT_EQ(ids({Dense(3, "softmax")}, setup(0.03), random_floats({256, 1}, 9), y, {.epochs = 20}),
            Ids{"not-learning"});
  const Sequential converged{Dense(3, "softmax")};
  EXPECT_EQ(ids(converged, setup(0.1), x, y, {.epochs = 30}), Ids());
  EXPECT_EQ(ids(converged, setup(1e-5), x, y, {.epochs = 20}), Ids());
}

TEST_P(HostGuard, MentionsOverfitting) {
  const Tensor x = random_floats({80, 30}, 3);
  const auto on = [&](const Tensor& y) {
    return ids({Dense(1, "sigmoid")}, {.optimizer = Adam({.learning_rate = 0.05}), .loss = "bce"},
               x, cast(y > 0, DType::Int32), {.epochs = 40, .validation_split = 0.5});
  };
  EXPECT_EQ(on(random_floats({80}, 4)), Ids{"overfitting"});
  EXPECT_EQ(severity(), Severity::Info);
  EXPECT_EQ(ids({Dense(3, "softmax")}, {.loss = kSparse}, points(), classes_of(points()),
                {.epochs = 5, .validation_split = 0.5}),
            Ids());
}

TEST(Numbers, TheFirstNonFiniteIsFoundAtAnyPlaceInEveryFloat) {
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    const Tensor clean = random_floats({700}, 5, -6e4, 6e4);
    EXPECT_EQ(guards::first_non_finite(cast(clean, dtype)), std::nullopt);
    for (const std::int64_t place : {0, 255, 256, 511, 699}) {
      const Tensor spoiled = with(clean, place, place % 2 == 0 ? NAN : -INFINITY);
      EXPECT_EQ(guards::first_non_finite(cast(spoiled, dtype)), place);
    }
  }
}

}  // namespace
}  // namespace surefit::testing
