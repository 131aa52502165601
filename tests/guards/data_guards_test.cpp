// The guards that compare arrays, with the data on each device.

#include <algorithm>

#include "guards/guard_fixture.h"
#include "io/input_summary.h"
#include "support/files.h"

namespace surefit::testing {
namespace {

Tensor rows_between(const Tensor& x, std::int64_t first, std::int64_t end) {
  return slice(x, {{first, end}});
}

class DataGuard : public Guard {
 protected:
  static Tensor there(const Tensor& x) { return x.to(device()); }

  Ids classified(const Tensor& x, const Tensor& y, const FitOptions& options = {}) {
    return ids({Dense(3, "softmax")}, {.loss = kSparse}, there(x), there(y), options);
  }

  static Sequential trained(const Tensor& x, const FitOptions& options = {}) {
    Sequential model{Dense(3, "softmax")};
    model.compile({.loss = kSparse});
    model.fit(there(x), there(classes_of(x)), here(options));
    return model;
  }

  /// The ids that a call of `evaluate` or `predict` finds.
  static Ids heard(const std::function<void(const InferenceOptions&)>& call) {
    Ids seen;
    call({.on_finding = [&](const Finding& finding) { seen.insert(finding.id); }});
    return seen;
  }
  static Ids predicting(const Model& model, const Tensor& x) {
    return heard([&](const InferenceOptions& options) { model.predict(there(x), options); });
  }
};
ON_EACH_DEVICE(DataGuard);

TEST_P(DataGuard, SeesValidationOnAnotherScaleAndBlamesNothingElse) {
  const Tensor x = points();
  const Tensor held = random_floats({100, 4}, 2);
  const auto against = [&](const Tensor& given) {
    return classified(x, classes_of(x),
                      {.epochs = 9, .validation_data = {{there(given), there(classes_of(held))}}});
  };
  EXPECT_EQ(against(held), Ids());
  EXPECT_EQ(against(held * 1.5 + 0.2), Ids());
  for (const Tensor& wrong : {held * 127 + 128, held / 255, held + 2})
    EXPECT_EQ(against(wrong), Ids{"scale-mismatch"});
}

TEST_P(DataGuard, AModelRemembersTheScaleInItsFileAndWarnsOnce) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/model.keras";
  const Sequential model = trained(points());
  model.save(path);
  for (const Model& each : {Model(model), load_model(path)}) {
    EXPECT_EQ(predicting(each, points(1)), Ids());
    EXPECT_EQ(predicting(each, zeros({20, 4})), Ids());
    EXPECT_EQ(heard([&](InferenceOptions options) {
                options.disabled_checks = {"scale-mismatch"};
                each.predict(points(1) * 255, options);
              }),
              Ids());
    EXPECT_EQ(predicting(each, points(1) * 255), Ids{"scale-mismatch"});
    EXPECT_EQ(predicting(each, points(1) * 255), Ids());
  }
  EXPECT_EQ(heard([&](const InferenceOptions& options) {
              load_model(path).predict(Dataset::from(points() * 255).stream(), options);
            }),
            Ids{"scale-mismatch"});

  trained(points(19)).save(path);
  EXPECT_EQ(read_saved_input_summary(path), nullptr);
  trained(points(), {.disabled_checks = {"scale-mismatch"}}).save(path);
  EXPECT_EQ(predicting(load_model(path), points() * 255), Ids());
}

TEST(InputSummaries, ALaterVersionIsPassedOverAndADamagedOneRefused) {
  EXPECT_TRUE(parse_input_summary(R"({"version": 2, "more": 1})", "inputs").inputs.empty());
  EXPECT_THROW(parse_input_summary(input_summary_json({{{.array = -1}}}), "inputs"), InputError);
}

TEST_P(DataGuard, SeesSharedRowsButNotNaturalRepeats) {
  const Tensor x = points(20000);
  const Tensor y = classes_of(x);
  const auto from = [&](const Tensor& all, std::int64_t first) {
    const Tensor labels = classes_of(all);
    return classified(rows_between(all, 0, 15000), rows_between(labels, 0, 15000),
                      {.batch_size = 5000,
                       .validation_data = {{there(rows_between(all, first, 20000)),
                                            there(rows_between(labels, first, 20000))}}});
  };
  EXPECT_EQ(from(x, 15000), Ids());
  EXPECT_EQ(from(x, 10000), Ids{"shared-rows"});
  for (const double levels : {1, 3, 6}) EXPECT_EQ(from(round(x * levels), 15000), Ids());

  const Sequential model = trained(points());
  const auto evaluating = [&](const Tensor& given) {
    return heard([&](const InferenceOptions& options) {
      model.evaluate(there(given), there(classes_of(given)), options);
    });
  };
  EXPECT_EQ(evaluating(points()), Ids());
  EXPECT_EQ(evaluating(rows_between(points(300), 200, 300)), Ids{"shared-rows"});
}

TEST_P(DataGuard, SeesColumnsThatGiveTheLabelAway) {
  const Tensor x = points();
  const Tensor y = classes_of(x);
  const auto with_column = [&](const Tensor& more) {
    return classified(concatenate({x, reshape(cast(more, DType::Float32), {256, -1})}, 1), y);
  };
  EXPECT_EQ(with_column(y * y * 0.3 - 1), Ids{"label-leak"});
  EXPECT_TRUE(says({"column 4"}));
  EXPECT_EQ(with_column(one_hot(y, 3)), Ids{"label-leak"});
  EXPECT_EQ(with_column(y > 0), Ids());
  EXPECT_EQ(with_column(y + random_floats({256}, 2)), Ids());
  EXPECT_EQ(with_column(mod(arange(256) * 77, 256) + 1000), Ids{"id-column"});
  EXPECT_EQ(with_column(mod(arange(256), 9)), Ids());
  EXPECT_EQ(ids({Dense(2), Dense(4)}, {.loss = "mse"}, there(x), there(x)), Ids());
}

TEST_P(DataGuard, SeesASortedSplitUnderAnyLossAndInAStream) {
  const Tensor x = points(1000);
  const Tensor sorted = floor_divide(arange(1000), 4);
  const Tensor mixed = mod(arange(1000) * 7, 250);
  const FitOptions split{.validation_split = 0.2};
  const auto by_squares = [&](const Tensor& y) {
    return ids({Dense(250, "softmax")}, {.loss = "mse"}, there(x), there(one_hot(y, 250)), split);
  };
  EXPECT_EQ(by_squares(sorted), Ids{"skewed-validation-split"});
  EXPECT_EQ(by_squares(mixed), Ids());
  EXPECT_EQ(ids({Dense(1)}, {.loss = "mae"}, there(x), there(sorted * 0.01), split),
            Ids{"skewed-validation-split"});

  const auto streamed = [&](std::int64_t first, std::int64_t end) {
    return Dataset::from(rows_between(x, first, end), rows_between(sorted, first, end)).stream();
  };
  Sequential model{Dense(250, "softmax")};
  model.compile({.loss = kSparse});
  const History history = model.fit(streamed(0, 800), streamed(800, 1000), here({}));
  EXPECT_EQ(std::ranges::count(history.findings, "skewed-validation-split", &Finding::id), 1);
}

TEST_P(DataGuard, SeesStatisticsThatLagAndLeavesTheRunAsItWas) {
  const Tensor x = points() * 0.05 + 3;
  const Tensor y = classes_of(points());
  const auto run = [&](double momentum, const std::vector<std::string>& off, const Ids& expected) {
    random::set_seed(3);
    const Sequential model{BatchNormalization({.momentum = momentum}), Dropout(0.05),
                           Dense(3, "softmax")};
    const TrainingSetup setup{.optimizer = Adam({.learning_rate = 0.05}), .loss = kSparse};
    EXPECT_EQ(ids(model, setup, there(x), there(y), {.epochs = 10, .disabled_checks = off}),
              expected);
    ids(model, setup, there(x), there(y), {.disabled_checks = {"all"}});
    return model.weights();
  };
  run(0.5, {}, {});
  const Variables guarded = run(0.99, {}, {"batch-norm-lag"});
  const Variables plain = run(0.99, {"all"}, {});
  for (std::size_t i = 0; i < plain.size(); ++i) EXPECT_TRUE(same(guarded[i], plain[i], 0));
}

TEST_P(DataGuard, SeesResultsNoBetterThanGuessing) {
  const Tensor x = points();
  const auto at = [&](double rate) {
    return ids({Dense(32, "relu"), Dense(32, "relu"), Dense(3, "softmax")},
               {.optimizer = Adam({.learning_rate = rate}), .loss = kSparse}, x, classes_of(x),
               {.epochs = 12, .batch_size = 8});
  };
  EXPECT_EQ(at(5), Ids{"learning-rate-too-high"});
  EXPECT_EQ(at(0.05), Ids());
  EXPECT_EQ(ids({Dense(1)}, {.loss = "mse"}, x, sum(x, -1) * 100 + 5000, {.epochs = 15}),
            Ids{"worse-than-guessing"});
}

TEST_P(DataGuard, SeesMetricsThatDoNotFit) {
  const Tensor x = points();
  const Tensor yes = cast(sum(x, -1) > 0, DType::Float32);
  const auto on_logits = [&](const Metric& metric) {
    return ids({Dense(1)}, {.loss = BinaryCrossentropy({.from_logits = true}), .metrics = {metric}},
               x, yes);
  };
  // A Model turns logits into probabilities for the metrics that need them.
  for (const char* name : {"accuracy", "precision", "auc"})
    EXPECT_EQ(on_logits(name), Ids()) << name;
  EXPECT_EQ(on_logits(metrics::BinaryAccuracy(0)), Ids());
  EXPECT_EQ(on_logits(metrics::AUC({.from_logits = true})), Ids());
  EXPECT_EQ(
      ids({Dense(3, "softmax")},
          {.loss = kSparse, .metrics = {"sparse_top_k_categorical_accuracy"}}, x, classes_of(x)),
      Ids{"metric-mismatch"});
  EXPECT_EQ(ids({Dense(1)}, {.loss = "mse", .metrics = {"accuracy"}}, x, sum(x, -1)),
            Ids{"metric-mismatch"});
}

}  // namespace
}  // namespace surefit::testing
