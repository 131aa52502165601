// What shapes a fit: weights, penalties, several outputs, callbacks, and stopping and resuming.

#include "keras/callback_runner.h"
#include "keras/model_steps.h"
#include "nn/optimizer.h"
#include "support/files.h"
#include "support/keras_reference.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

using namespace callbacks;

std::vector<double> flat(const Tensors& tensors) {
  std::vector<double> values;
  for (const Tensor& tensor : tensors) {
    for (const double value : to_doubles(tensor)) values.push_back(value);
  }
  return values;
}

Sequential regularized() {
  Sequential model{Input({4}),
                   Dense(5, "tanh",
                         {.kernel_regularizer = regularizers::L1L2(0.02, 0.03),
                          .bias_regularizer = "l2",
                          .activity_regularizer = "l1"}),
                   Dense(3, "softmax")};
  model.compile({RMSprop({0.02}), "sparse_categorical_crossentropy", {"accuracy"}, {"accuracy"}});
  return model;
}

Model two_heads() {
  const Input first({4});
  const Input second({2});
  const Symbol hidden = Dense(5, "tanh")(first);
  const Symbol kind = Dense(3, "softmax", {.name = "kind"})(hidden);
  const Symbol amount =
      Dense(1, "linear", {.name = "amount"})(Concatenate()(Symbols{hidden, second}));
  Functional model({first, second}, {kind, amount});
  model.compile({.optimizer = Adam({0.05}),
                 .outputs = {{"sparse_categorical_crossentropy", 1, {"accuracy"}},
                             {"huber", 0.3, {"mae"}, {"mse"}}}});
  return model;
}

/// Replaces the loss with a fixed course, and keeps each epoch's weights.
struct Play : Callback {
  void on_epoch_end(std::int64_t epoch, Logs& logs) override {
    logs["loss"] = to_doubles(training_reference("course"))[epoch];
    weights.push_back(flat(model().get_weights()));
  }
  std::vector<std::vector<double>> weights;
};

class Steering : public DeviceTest {
 protected:
  static FitOptions here(FitOptions options) {
    options.device = to_string(device());
    options.verbose = options.tf32 = false;
    return options;
  }

  /// Repeats a run of tests/data/make_training_reference.py.
  static History expect_keras(const std::string& run, Model model, const Arrays& x, const Arrays& y,
                              FitOptions options) {
    Tensors start;
    while (start.size() < model.weights().size()) {
      start.push_back(training_reference(run + "/before/" + std::to_string(start.size())));
    }
    model.set_weights(start);
    options.epochs = 3;
    options.batch_size = 5;
    options.shuffle = false;
    History history = model.fit(x, y, here(options));
    const std::string folder = run + "/";
    EXPECT_EQ(history.metrics.size(), training_reference(run + "/log_count").item());
    for (const auto& [name, values] : history.metrics) {
      EXPECT_TRUE(close(training_reference(folder + name), values, 1e-4)) << name;
    }
    EXPECT_TRUE(close(training_reference(run + "/after"), flat(model.get_weights()), 1e-4));
    return history;
  }

  static History fit_line(const FitOptions& options, Model model = line()) {
    return model.fit(ones({2, 1}), ones({2, 1}), here(options));
  }
  static Model line() {
    Sequential model{Input({1}), Dense(1)};
    model.compile({SGD({0.1}), "mse"});
    return model;
  }

  const Tensor x = training_reference("x");
  const Tensor classes = training_reference("classes");
  const Tensor weights = training_reference("weights");
};
ON_EACH_DEVICE(Steering);

TEST_P(Steering, SampleWeightsAndPenaltiesMatchKeras) {
  expect_keras("by_sample", regularized(), x, classes,
               {.validation_split = 0.25, .sample_weight = weights});
}

TEST_P(Steering, ClassWeightsMatchKerasAndSpareValidation) {
  expect_keras("by_class", regularized(), x, classes,
               {.validation_split = 0.25, .class_weight = {{0, 3}, {2, 0.25}}});
}

TEST_P(Steering, SeveralInputsAndOutputsMatchKeras) {
  const Model model = two_heads();
  const Arrays inputs{x, training_reference("extra")};
  const Arrays labels{classes, training_reference("amounts")};
  const History history = expect_keras(
      "two_heads", model, inputs, labels,
      {.validation_data = {{inputs, labels, weights}}, .sample_weight = {Tensor(), weights}});

  const Logs plain = model.evaluate(inputs, labels);
  for (const auto& [name, value] : model.evaluate(inputs, labels, {.sample_weight = weights})) {
    EXPECT_NEAR(value, history.metrics.at("val_" + name).back(), 1e-5) << name;
  }
  const Tensors outputs = model.predict_all(inputs, {.batch_size = 7});
  EXPECT_TRUE(close(mean(square(outputs.at(1) - labels[1])), {plain.at("amount_mse")}));
}

TEST_P(Steering, RefusesDataAndSetupsThatDoNotSuit) {
  Model two = two_heads();
  Model one = regularized();
  const Arrays inputs{x, training_reference("extra")};
  const Metric shared = "mae";
  const std::pair<std::function<void()>, std::string> cases[] = {
      {[&] {
         two.fit(x, {classes, classes});
       },
       "2 inputs"},
      {[&] { two.fit(inputs, classes); }, "2 outputs"},
      {[&] {
         two.fit(inputs, {classes, ones({3})});
       },
       "y[1] has 3"},
      {[&] {
         two.fit(inputs, {classes, x});
       },
       "output \"amount\""},
      {[&] {
         two.fit(inputs, {classes, classes}, {.class_weight = {{0, 2}}});
       },
       "one output"},
      {[&] { two.predict(inputs); }, "predict_all"},
      {[&] {
         two.compile({"sgd", "mse", {"mae"}});
       },
       ".outputs"},
      {[&] {
         one.compile({"sgd", "mse", {shared}, {shared}});
       },
       "twice"},
      {[&] { one.fit(x, classes, {.sample_weight = weights / 0}); }, "row 0"},
      {[&] { one.fit(x, classes, {.sample_weight = x}); }, "[23, 4]"},
      {[&] {
         one.fit(x, classes, here({.class_weight = {{3, 2}}}));
       },
       "no class 3"},
      {[&] { fit_line({.callbacks = {EarlyStopping()}}); }, "validation_split"},
      {[&] { one.fit(x, classes, here({.callbacks = {ReduceLROnPlateau({"acc"})}})); }, "accuracy"},
  };
  for (const auto& [action, word] : cases) EXPECT_TRUE(throws<InputError>(action, {word}));
  EXPECT_EQ(one.setup().optimizer.iterations() + two.setup().optimizer.iterations(), 0);
}

TEST_P(Steering, CallbacksStopAndReduceWhenKerasDoes) {
  const std::pair<std::string, CallbackRef> cases[] = {
      {"impatient", EarlyStopping({"loss"})},
      {"patient", EarlyStopping({.monitor = "loss", .patience = 3})},
      {"min_delta", EarlyStopping({.monitor = "loss", .min_delta = 0.1, .patience = 3})},
      {"baseline", EarlyStopping({.monitor = "loss", .patience = 4, .baseline = 3.5})},
      {"late", EarlyStopping({.monitor = "loss", .patience = 1, .start_from_epoch = 6})},
      {"maximum", EarlyStopping({.monitor = "loss", .patience = 2, .mode = Mode::Max})},
      {"plateau", ReduceLROnPlateau({"loss", 0.5, 1})},
      {"cooldown", ReduceLROnPlateau({"loss", 0.5, 1, Mode::Auto, 0.1, 3, 0.02})},
  };
  LearningRateScheduler keep_rate([](std::int64_t, double rate) { return rate; });
  for (const auto& [name, callback] : cases) {
    const History history = fit_line({.epochs = 14, .callbacks = {Play(), keep_rate, callback}});
    EXPECT_TRUE(close(training_reference("callback/" + name), history.metrics.at("learning_rate")))
        << name;
  }
}

TEST_P(Steering, TheBestWeightsAreRestoredAndSaved) {
  const ScratchFolder folder;
  Play play;
  EarlyStopping stopping({.monitor = "loss", .patience = 3, .restore_best_weights = true});
  const ModelCheckpoint best(folder.path() + "/new/best.keras", {"loss", true});
  const Model model = line();
  fit_line({.epochs = 14,
            .callbacks = {play, stopping, ModelCheckpoint(best),
                          ModelCheckpoint(folder.path() + "/{epoch:02d}-{loss:.1f}.keras")}},
           model);
  ASSERT_EQ(play.weights.size(), 9);
  EXPECT_EQ(stopping.best_epoch(), 5);
  EXPECT_NE(play.weights[5], play.weights[8]);
  EXPECT_EQ(flat(model.get_weights()), play.weights[5]);
  EXPECT_EQ(flat(load_model(folder.path() + "/new/best.keras").get_weights()), play.weights[5]);
  EXPECT_EQ(flat(load_model(folder.path() + "/03-4.5.keras").get_weights()), play.weights[2]);
  EXPECT_TRUE(throws<InputError>(
      [&] {
        fit_line({.epochs = 0, .callbacks = {ModelCheckpoint(folder.path() + "/{los}.keras")}});
      },
      {"{los}", "epoch, loss"}));
}

TEST_P(Steering, TheCsvLogKeepsTextAsTextAndAppends) {
  struct Add : Callback {
    void on_epoch_end(std::int64_t, Logs& logs) override { logs["=A(\"1\",2)"] = -1; }
    std::vector<std::string> added_logs() const override { return {"=A(\"1\",2)"}; }
  };
  const ScratchFolder folder;
  const std::string path = folder.write("log.csv", "older text\n");
  const CSVLogger appending(path, {.append = true});
  EXPECT_TRUE(
      throws<InputError>([&] { fit_line({.callbacks = {CSVLogger(appending)}}); }, {"epoch,loss"}));
  EXPECT_EQ(read_file(path), "older text\n");
  fit_line({.epochs = 2, .callbacks = {Play(), Add(), CSVLogger(path)}});
  fit_line({.epochs = 3, .callbacks = {Play(), Add(), CSVLogger(appending)}, .initial_epoch = 2});
  EXPECT_EQ(read_file(path), "epoch,\"'=A(\"\"1\"\",2)\",loss\n0,-1,5\n1,-1,4\n2,-1,4.5\n");
}

TEST_P(Steering, AResumedRunEndsLikeAnUnbrokenOneFromEveryCheckpoint) {
  struct Saved {
    RunState state;
    Tensors stored;
  };
  const ScratchFolder folder;
  const std::string log = folder.path() + "/log.csv";
  std::vector<Saved> saved;
  std::atomic<bool> interrupt = false;
  const auto run = [&](const Saved* from, std::size_t interrupt_at) {
    random::set_seed(from == nullptr ? 1 : 2);
    Sequential model{Input({4}), Dense(6, "relu"), Dropout(0.3), Dense(3, "softmax")};
    model.compile({Adam({0.1}), "sparse_categorical_crossentropy", {"accuracy"}});
    const Objectives objectives(model, model.setup());
    const ModelData data = checked_data(model, objectives, {x}, {classes}, {weights});
    const Optimizer optimizer = model.setup().optimizer;
    OptimizerImpl::of(optimizer).build(model.weights());
    Variables stored = optimizer.variables();
    for (const Variable& weight : model.weights()) stored.push_back(weight);

    ModelImpl& impl = ModelImpl::of(model);
    TrainingJob job{
        .training = {training_step_function(impl, objectives, data.layout, optimizer,
                                            model.weights(), {}),
                     data.rows},
        .validation = {{testing_step_function(impl, objectives, data.layout), data.rows}},
        .epochs = 14,
        .batch_size = 5,
        .shuffle_seed = random::next_seed(),
        .checkpoint_seconds = 0,
        .stored_elsewhere = [&] { return stored; },
        .interrupt = &interrupt};
    job.checkpoint = [&](const RunState& state) {
      saved.push_back({state, Tensors(stored.begin(), stored.end())});
      interrupt = saved.size() == interrupt_at;
    };
    if (from != nullptr) {
      job.resume = from->state;
      for (std::size_t i = 0; i < stored.size(); ++i) stored[i].assign(from->stored[i]);
    }
    const std::vector<CallbackRef> list{
        Play(), LearningRateScheduler([](std::int64_t, double rate) { return rate * 0.9; }),
        ReduceLROnPlateau({"loss", 0.5, 2}),
        EarlyStopping(
            {.monitor = "loss", .min_delta = 0.1, .patience = 3, .restore_best_weights = true}),
        CSVLogger(log)};
    CallbackRunner runner(model, true, list);
    const History history = train(job, {device()}, {&runner});
    return std::tuple(history.interrupted, history.metrics,
                      flat(Tensors(stored.begin(), stored.end())), read_file(log));
  };

  const auto unbroken = run(nullptr, 0);
  const std::vector<Saved> checkpoints = saved;
  EXPECT_EQ(checkpoints.at(1).state.step, 1);
  EXPECT_TRUE(checkpoints.back().state.stopped);
  for (const Saved& checkpoint : checkpoints) EXPECT_EQ(run(&checkpoint, 0), unbroken);

  // The second checkpoint comes after one step. The run leaves in training or in validation.
  saved.clear();
  EXPECT_TRUE(std::get<0>(run(nullptr, 2)));
  const Saved last = saved.back();
  EXPECT_EQ(last.state.epoch, 0);
  EXPECT_GT(last.state.step, 1);
  EXPECT_EQ(run(&last, 0), unbroken);
}

}  // namespace
}  // namespace surefit::testing
