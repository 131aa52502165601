// Schedules, optimizers, and losses and metrics under weights and masks, against Keras.

#include <cmath>

#include "keras/format/read.h"
#include "keras/format/write_training.h"
#include "support/keras_reference.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

using namespace schedules;

using Parts = DeviceTest;
ON_EACH_DEVICE(Parts);

TEST_P(Parts, SchedulesMatchKeras) {
  const std::pair<std::string, LearningRate> cases[] = {
      {"exponential", ExponentialDecay({0.8, 5, 0.5})},
      {"staircase", ExponentialDecay({0.8, 5, 0.5, true})},
      {"cosine", CosineDecay({0.8, 10, 0.1})},
      {"warm_cosine", CosineDecay({0.1, 8, 0.2, 0.9, 4})},
      {"piecewise", PiecewiseConstantDecay({{3, 9}, {0.9, 0.5, 0.1}})},
      {"linear", PolynomialDecay({0.8, 10, 0.1})},
      {"cycle", PolynomialDecay({0.8, 6, 0.1, 2, true})},
  };
  const Tensor steps = arange(16).to(device());
  for (const auto& [name, rate] : cases) {
    EXPECT_TRUE(same(rate(steps), training_reference("schedule/" + name))) << name;
  }
}

TEST_P(Parts, AWarmUpRisesFromZeroAndChangesNoLaterStep) {
  const std::pair<std::string, LearningRate> cases[] = {
      {"exponential", ExponentialDecay({0.8, 5, 0.5, false, 4})},
      {"piecewise", PiecewiseConstantDecay({{3, 9}, {0.9, 0.5, 0.1}, 4})},
      {"linear", PolynomialDecay({0.8, 10, 0.1, 1, false, 4})},
  };
  for (const auto& [name, rate] : cases) {
    std::vector<double> expected = to_doubles(training_reference("schedule/" + name));
    for (int step = 0; step < 4; ++step) expected[step] = expected[4] * step / 4;
    EXPECT_TRUE(close(rate(arange(16).to(device())), expected)) << name;
  }
}

TEST_P(Parts, OptimizersAndTheirStateMatchKerasWithOneTrace) {
  const AdamW spared(
      {.learning_rate = 0.1, .weight_decay = 0.5, .amsgrad = true, .clipvalue = 0.5});
  spared.exclude_from_weight_decay({}, {"bias"});
  const std::pair<std::string, Optimizer> cases[] = {
      {"adamw", AdamW({0.1})},
      {"spared", spared},
      {"rmsprop", RMSprop({0.1})},
      {"centered", RMSprop({0.1, 0.8, 0.5, 1e-3, true, 0.1})},
      {"clipnorm",
       SGD({.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.2, .clipnorm = 1.5})},
      {"global", SGD({.learning_rate = 0.1, .global_clipnorm = 2.5})},
      {"scheduled", Adam({.learning_rate = ExponentialDecay({0.2, 2, 0.5}), .weight_decay = 0.3})},
      {"accumulated", AdamW({.learning_rate = ExponentialDecay({0.2, 2, 0.5}),
                             .weight_decay = 0.3,
                             .global_clipnorm = 1,
                             .gradient_accumulation_steps = 2})},
  };
  for (const auto& row : cases) {
    const Optimizer& optimizer = row.second;
    const Variables weights{Variable(training_reference("optimizer/kernel"), "biased_layer/kernel"),
                            Variable(training_reference("optimizer/bias"), "biased_layer/bias")};
    const auto step = compile(
        [&](const Tensors& gradients) {
          optimizer.apply(gradients, weights);
          return Tensors{};
        },
        {.device = device()});
    for (int i = 0; i < 5; ++i) {
      step({gather(training_reference("optimizer/kernel_steps"), i),
            gather(training_reference("optimizer/bias_steps"), i)});
    }
    std::vector<double> state;
    for (const Variables& list : {weights, optimizer.variables()}) {
      for (const Variable& variable : list) {
        for (const double value : to_doubles(variable)) state.push_back(value);
      }
    }
    EXPECT_TRUE(close(training_reference("optimizer/" + row.first), state, 2e-5)) << row.first;
    EXPECT_EQ(step.trace_count(), 1);
  }
  EXPECT_NEAR(cases[6].second.learning_rate(), 0.2 * std::pow(0.5, 2.5), 1e-7);
}

TEST_P(Parts, AccumulatedGradientsTakeTheStepsOfOneLargeBatch) {
  const auto trained = [&](std::int64_t batch_size, std::int64_t accumulated) {
    random::set_seed(1);
    Sequential model{Dense(4, "tanh"), Dense(1)};
    const Adam optimizer(
        {.learning_rate = 0.1, .clipnorm = 0.2, .gradient_accumulation_steps = accumulated});
    model.compile({optimizer, "mse"});
    model.fit(random_floats({24, 3}, 1), random_floats({24, 1}, 2),
              {.epochs = 2,
               .batch_size = batch_size,
               .shuffle = false,
               .device = to_string(device()),
               .tf32 = false,
               .verbose = false});
    EXPECT_EQ(optimizer.iterations(), 4);
    return model.weights()[0].value();
  };
  EXPECT_TRUE(same(trained(4, 3), trained(12, 0)));
}

using Score = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>;

/// Feeds the metric in two batches.
Score measured(const Metric& metric) {
  return [metric](const Tensor& y, const Tensor& p, const Tensor& weights) {
    metric.reset_state();
    for (const Slice& rows : {Slice{0, 4}, Slice{4, 6}}) {
      const auto part = [&](const Tensor& all) { return all.defined() ? slice(all, {rows}) : all; };
      metric.update_state(part(y), with_mask(part(p), part(mask_of(p))), part(weights));
    }
    return metric.result();
  };
}

TEST_P(Parts, LossesAndMetricsMatchKerasUnderWeightsAndMasks) {
  const std::tuple<std::string, Score, std::string> cases[] = {
      {"mae", Loss("mae"), "hot"},
      {"huber", Huber({0.4}), "hot"},
      {"summed", MeanSquaredError({Reduction::Sum}), "hot"},
      {"smooth_binary", BinaryCrossentropy({.from_logits = true, .label_smoothing = 0.2}), "hot"},
      {"smooth_categorical", CategoricalCrossentropy({.label_smoothing = 0.2}), "hot"},
      {"sparse", SparseCategoricalCrossentropy({.from_logits = true}), "classes"},
      {"mae_metric", measured("mae"), "hot"},
      {"accuracy", measured("accuracy"), "classes"},
      {"binary_accuracy", measured("binary_accuracy"), "hot"},
      {"top_k", measured(metrics::TopKCategoricalAccuracy(2)), "hot"},
      {"sparse_top_k", measured(metrics::SparseTopKCategoricalAccuracy(3)), "classes"},
      {"precision", measured("precision"), "hot"},
      {"recall", measured(metrics::Recall({0.3, 2})), "hot"},
      {"roc", measured("AUC"), "hot"},
      {"pr", measured(metrics::AUC({.curve = "PR"})), "hot"},
      {"coarse_roc", measured(metrics::AUC({.num_thresholds = 20, .from_logits = true})), "hot"},
      {"coarse_pr", measured(metrics::AUC({5, "PR"})), "hot"},
  };
  for (const auto& [name, function, labels] : cases) {
    const auto all_four = [score = function](const Tensors& data) {
      const Tensor masked = with_mask(data[1], data[3]);
      return Tensors{stack({score(data[0], data[1], {}), score(data[0], data[1], data[2]),
                            score(data[0], masked, {}), score(data[0], masked, data[2])})};
    };
    const Tensors results = compile(all_four, {.device = device()})(
        {training_reference("score/" + labels), training_reference("score/p"),
         training_reference("score/weights"), training_reference("score/mask")});
    EXPECT_TRUE(same(results[0], training_reference("score/" + name))) << name;
  }
}

TEST(Weights, LineUpWithRowsAndStepsAndMasksHideAnyValue) {
  const Loss loss = "mae";
  const Tensor errors = Tensor::from<float>({1, 2, 3, 4}, {2, 2, 1});
  const Tensor by_row = Tensor::from<float>({10, 1});
  EXPECT_TRUE(close(loss(zeros({2, 2, 1}), errors, by_row), {37.0 / 4}));
  EXPECT_TRUE(close(loss(zeros({2}), by_row, by_row), {101.0 / 2}));

  const Tensor labels = Tensor::from<float>({0, 0, 0, NAN}, {2, 2});
  const Tensor masked = with_mask(errors, Tensor::from<bool>({true, true, true, false}, {2, 2}));
  EXPECT_TRUE(close(loss(labels, masked, by_row), {33.0 / 3}));
  EXPECT_TRUE(close(loss(labels, with_mask(errors, zeros({2, 2}))), {0}));
  EXPECT_TRUE(
      throws<InputError>([&] { loss(errors, errors, ones({3})); }, {"sample_weight", "[3]"}));
}

TEST(TrainingOptions, BadOnesAreRefusedByName) {
  const Adam scheduled({.learning_rate = CosineDecay({0.1, 5})});
  const std::pair<std::function<void()>, std::string> cases[] = {
      {[] {
         ExponentialDecay({0.1, 0, 0.5});
       },
       "decay_steps"},
      {[] {
         CosineDecay({0.1, 5, 0, {}, 3});
       },
       "warmup_target"},
      {[] {
         PiecewiseConstantDecay({{5, 5}, {3, 2, 1}});
       },
       "must rise"},
      {[] {
         PiecewiseConstantDecay({{5}, {3}});
       },
       "one more value"},
      {[] { SGD({.clipnorm = 1, .clipvalue = 1}); }, "only one"},
      {[] { SGD({.gradient_accumulation_steps = -1}); }, "gradient_accumulation_steps must"},
      {[] { AdamW({.weight_decay = -1}); }, "weight_decay"},
      {[] { RMSprop({.rho = 2}); }, "rho"},
      {[&] { scheduled.set_learning_rate(1); }, "schedule"},
      {[] { Huber({0}); }, "delta"},
      {[] { SparseCategoricalCrossentropy({.label_smoothing = 0.1}); }, "one_hot"},
      {[] { metrics::AUC({.curve = "DET"}); }, "DET"},
      {[] { metrics::AUC({1 << 30}); }, "num_thresholds"},
      {[] {
         metrics::Recall({0.5, 3}).update_state(ones({2, 3}), ones({2, 3}));
       },
       "class_id"},
      {[] { regularizers::L2(-1); }, "not negative"},
  };
  for (const auto& [action, word] : cases) EXPECT_TRUE(throws<InputError>(action, {word}));
}

TEST(CompileConfig, ReadsBackAsItWasWritten) {
  const Input input({2});
  const Functional two({input}, {Dense(2)(input), Dense(1)(input)});
  const Sequential one{Input({2}), Dense(2)};
  const std::pair<Model, TrainingSetup> cases[] = {
      {one,
       {AdamW({ExponentialDecay({0.8, 5, 0.5, true, 4}), 0}),
        Huber({0.3}),
        {"accuracy", "huber"},
        {"mae"}}},
      {one,
       {RMSprop({.learning_rate = CosineDecay({0.1, 8, 0.2, 0.9, 4}),
                 .centered = true,
                 .clipnorm = 2,
                 .gradient_accumulation_steps = 3}),
        BinaryCrossentropy({.label_smoothing = 0.1}),
        {metrics::AUC({50, "PR", true}), metrics::Precision({0.2, 1}),
         "top_k_categorical_accuracy"}}},
      {one,
       {.optimizer = SGD({PolynomialDecay({0.8, 6, 0.1, 2, true, 3})}), .outputs = {{"mse", 2}}}},
      {two,
       {.optimizer = Adam({PiecewiseConstantDecay({{3}, {0.9, 0.5}, 2})}),
        .outputs = {{"mse", 0.5, {"recall"}}, {{}, 1, {}, {"mae"}}}}},
  };
  for (const auto& [model, setup] : cases) {
    const std::string text = surefit::keras::compile_config_json(setup);
    const Json config = Json::parse(text, "config");
    TrainingSetup read = surefit::keras::read_objectives(config, model);
    read.optimizer = surefit::keras::read_optimizer(config["optimizer"]);
    config.ignore({"run_eagerly", "steps_per_execution", "jit_compile"});
    config.refuse_unread_keys();
    EXPECT_EQ(surefit::keras::compile_config_json(read), text);
    EXPECT_EQ(read.optimizer.learning_rate(), setup.optimizer.learning_rate());
  }
}

}  // namespace
}  // namespace surefit::testing
