// tests/python/test_report.py reads the events with TensorBoard, and opens the page in a browser.

#include <atomic>
#include <cmath>
#include <limits>
#include <random>

#include "diagnostics/report/page.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

using Counts = decltype(Confusion::counts);
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor floats(const std::vector<float>& values, const Shape& shape) {
  return Tensor::from(values, shape);
}

TEST(Confusion, CountsEachFormOfLabels) {
  const Tensor scores = floats({.7, .2, .1, .1, .1, .8, .3, .6, .1, .2, .1, .7}, {4, 3});
  const Counts expected{{{0, 0}, 1}, {{1, 2}, 1}, {{2, 2}, 1}};
  for (const Tensor& labels : {floats({0, 1, -1, 2}, {4}), floats({0, 1, 255, 2}, {4, 1}),
                               floats({1, 0, 0, .1, .8, .1, 0, 0, 0, 0, 0, 1}, {4, 3})}) {
    Confusion confusion;
    ASSERT_TRUE(confusion.add(labels, scores));
    EXPECT_EQ(confusion.counts, expected);
  }
  Confusion logits{.threshold = 0};
  ASSERT_TRUE(logits.add(floats({0, 1, 1}, {3}), floats({.2, .3, -1}, {3, 1})));
  EXPECT_EQ(logits.counts, (Counts{{{0, 1}, 1}, {{1, 0}, 1}, {{1, 1}, 1}}));

  EXPECT_FALSE(Confusion().add(floats({1, 1, 0}, {1, 3}), floats({.5, .5, .5}, {1, 3})));
  EXPECT_FALSE(Confusion().add(floats({1}, {1}), floats({NAN, 1}, {1, 2})));
  EXPECT_FALSE(Confusion().add(floats({1, 0, 1}, {3}), scores));
}

TEST(Page, KeepsEveryPointOnThePlotWhateverTheValues) {
  const std::vector<double> odd{0, 1, -1, 1e-320, 1e-30, 3e38, -1.7e308, 1 + 1e-15, kNaN, HUGE_VAL};
  std::mt19937 engine(1);
  for (int trial = 0; trial < 500; ++trial) {
    RunRecord run;
    for (int epoch = 0; epoch <= trial % 4; ++epoch) {
      for (const char* name : {"loss", "val_loss"}) {
        run.metrics[name][epoch + trial] = odd[engine() % odd.size()];
      }
    }
    const std::string page = html::page(run);
    ASSERT_LT(page.size(), 12'000);
    for (const std::string attribute : {" cx=\"", " cy=\"", " y1=\""}) {
      for (std::size_t at = 0; (at = page.find(attribute, at)) != std::string::npos;) {
        at += attribute.size();
        const double place = std::stod(page.substr(at, 20));
        ASSERT_TRUE(place >= 0 && place <= 100) << place << " in trial " << trial;
      }
    }
  }
}

TEST(Page, StaysSmallAndKeepsTheSpikeAndTheWorstMistake) {
  RunRecord run{.confusion = Confusion{.classes = 1000, .total = 10'000}};
  for (int epoch = 0; epoch < 10'000; ++epoch) run.metrics["loss"][epoch] = epoch % 2;
  run.metrics["loss"][3333] = 50;
  for (int i = 0; i < 1000; ++i) run.confusion->counts[{i, i}] = i == 777 ? 3 : 10;
  run.confusion->counts[{777, 42}] = 7;
  const std::string page = html::page(run);
  EXPECT_LT(page.size(), 30'000);
  EXPECT_TRUE(message_has(page, {"L33.33 0.00", "9,993 of 10,000", "Of 1,000 classes",
                                 "<bdi>777</bdi> <i>taken for</i> <bdi>42</bdi></th><td>7</td>"}));
}

TEST(Regression, ScoresEachOutputAndKeepsASampleOfAllRows) {
  // The first output is scikit-learn's example for r2_score.
  Regression two;
  ASSERT_TRUE(two.add(floats({3, 1, -0.5, 2}, {2, 2}), floats({2.5, 1, 0, 2}, {2, 2})));
  ASSERT_TRUE(two.add(floats({2, 3, 7, 4}, {2, 2}), floats({2, 3, 8, 4}, {2, 2})));
  EXPECT_NEAR(two.outputs.at(0).r2(), 0.948608, 1e-6);
  EXPECT_EQ(two.outputs.at(0).mean_absolute_error(), 0.5);
  EXPECT_NEAR(two.outputs.at(0).root_mean_squared_error(), 0.612372, 1e-6);
  EXPECT_EQ(two.outputs.at(1).r2(), 1);
  EXPECT_FALSE(two.add(floats({1, 2}, {1, 2}), floats({1, kNaN}, {1, 2})));

  Regression many;
  const Tensor rising = cast(arange(100'000), DType::Float32);
  ASSERT_TRUE(many.add(rising, rising));
  double sum = 0;
  for (const auto& point : many.outputs.at(0).points) sum += point.actual;
  EXPECT_NEAR(sum / Regression::kMostPoints, 50'000, 3'000);
}

TEST(Page, KeepsEveryTextAsText) {
  const std::string text = "<q>\"'&{{tiles}}\xff";
  RunRecord run{.model = text, .folder = text, .device = text, .reason = text, .failure = text};
  run.findings.push_back({text, Severity::Warning, text, text});
  run.metrics[text][0] = run.metrics["val_" + text][0] = 1;
  run.confusion = {.data = text, .names = {text, text}, .classes = 2, .total = 1};
  run.confusion->counts[{0, 1}] = 1;
  run.settings = {{text, text}};
  run.scores[text] = 1;
  run.regression = {.data = text, .names = {text}};
  run.regression->add(floats({1}, {1}), floats({2}, {1, 1}));
  run.breakdown = {.seconds = {1}, .layers = {{text, 1, 1}}, .verdict = {text, text, text}};
  const std::string page = html::page(run);
  for (const char* raw : {"<q>", "\"'", "\xff"}) EXPECT_EQ(page.find(raw), std::string::npos);
  EXPECT_TRUE(message_has(page, {"<h1>&#60;q&#62;&#34;&#39;&#38;{{tiles}}\uFFFD</h1>"}));
}

class Records : public DeviceTest {
 protected:
  /// It scores x - 1.5 as a logit, and barely learns.
  History fit(FitOptions options) {
    Sequential model{Input({1}), Dense(1)};
    model.set_weights({floats({1}, {1, 1}), floats({-1.5}, {1})});
    model.compile({.optimizer = SGD({.learning_rate = 1e-6}),
                   .loss = BinaryCrossentropy({.from_logits = true})});
    options.device = to_string(device());
    options.verbose = false;
    options.run_dir = folder.path();
    return model.fit(floats({0, 1, 1.7, 3}, {4, 1}), floats({0, 1, 1, 1}, {4, 1}), options);
  }
  std::string page() const { return read_file(folder.path() + "/report.html"); }

  const ScratchFolder folder;
};
ON_EACH_DEVICE(Records);

TEST_P(Records, SayHowEachRunEnded) {
  struct Thrower : Callback {
    void on_epoch_begin(std::int64_t epoch) override {
      if (epoch == 2) throw std::runtime_error("the callback broke");
    }
  };
  const std::atomic<bool> stop = true;
  fit({.epochs = 3, .callbacks = {Callback()}, .interrupt = &stop});
  EXPECT_TRUE(message_has(page(), {"Interrupted</b> after 0 of 3 epochs"}));
  EXPECT_THROW(fit({.epochs = 3, .callbacks = {Thrower()}, .resume = true}), std::runtime_error);
  EXPECT_TRUE(message_has(page(), {"Failed</b> after 2 of 3 epochs", "the callback broke"}));
  fit({.epochs = 3, .callbacks = {Callback()}, .resume = true});
  EXPECT_TRUE(message_has(
      page(), {"Finished</b> after 3 epochs", "3 of 4 predictions, on the training data",
               "4 samples of float32[1]", "binary_crossentropy", "sgd, starting at"}));
}

TEST_P(Records, ThatCannotBeWrittenDoNotStopTraining) {
  folder.write("train", "a file in the folder's place");
  const History history = fit({.epochs = 2});
  EXPECT_EQ(history.epoch_seconds.size(), 2);
  EXPECT_EQ(history.findings.back().id, "records-unwritten");
  EXPECT_TRUE(message_has(page(), {"records-unwritten", "Not a directory"}));
}

}  // namespace
}  // namespace surefit::testing
