// What the command adds to the user's own MODEL: scaling inside it, and stopping early.

#include <cmath>
#include <random>

#include "support/process.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

class OwnModel : public ::testing::Test {
 protected:
  /// The price is `unit * (80 + 0.06 * area)` and some noise.
  std::string houses(double unit, const std::string& name = "houses.csv") const {
    std::mt19937 random(1);
    std::normal_distribution<double> normal;
    std::string text = "area,price\n";
    for (int i = 0; i < 200; ++i) {
      const double area = 1500 + 400 * normal(random);
      text += fmt::format("{},{:e}\n", area, unit * (80 + 0.06 * area + normal(random)));
    }
    return folder.write(name, text);
  }

  std::string layers(const std::string& first = "", const std::string& last = "linear") const {
    return folder.write(
        "model.json",
        sequential_json(fmt::format(
            R"({}{{"class_name": "Dense", "config": {{"units": 16, "activation": "relu"}}}},
           {{"class_name": "Dense", "config": {{"units": 1, "activation": "{}"}}}})",
            first, last)));
  }

  Outcome train(const std::string& given, const std::string& data, const Words& flags = {}) const {
    return run("surefit",
               with_flags({"train", given, "--data", data, "--out", out, "--seed=1", "--json",
                           "--device=cpu", "--regression", "--epochs=30", "--learning-rate=0.02"},
                          flags));
  }

  static double r2(const Outcome& outcome) {
    EXPECT_TRUE(ends(outcome, 0));
    return outcome.json()["score"]["r2"].as<double>();
  }

  /// From a bare array, which no Encoding touches.
  double price_of(float area) const {
    return load_model(out)(Tensor::from<float>({area}, {1, 1})).item<double>();
  }

  ScratchFolder folder;
  std::string out = folder.path() + "/model.keras";
};

TEST_F(OwnModel, NoUnitOfTheLabelsChangesTheFit) {
  for (const char* optimizer : {"--optimizer=adam", "--optimizer=sgd"}) {
    for (const double unit : {1e3, 1e-12, 1e12}) {
      const Outcome outcome = train(layers(), houses(unit), {"--standardize", optimizer});
      EXPECT_GT(r2(outcome), 0.98) << optimizer << " " << unit;
      EXPECT_NEAR(price_of(2000) / unit, 200, 4);
      // The noise has a deviation of one unit.
      EXPECT_NEAR(std::sqrt(outcome.series("loss").back()) / unit, 1.5, 1.5);
    }
  }
}

TEST_F(OwnModel, OtherLossesAndALastSoftplusAreScaledToo) {
  EXPECT_GT(r2(train(layers(), houses(1e3), {"--standardize", "--loss=mae"})), 0.97);
  EXPECT_GT(r2(train(layers(), houses(1e3), {"--standardize", "--loss=huber"})), 0.97);
  EXPECT_GT(r2(train(layers("", "softplus"), houses(1e3), {"--standardize"})), 0.97);
}

TEST_F(OwnModel, TheScalingGoesWithTheWeights) {
  const Input area({1});
  const std::string graph = folder.path() + "/graph.keras";
  Functional(area, Dense(1)(Dense(16, "relu")(area))).save(graph);
  const std::string data = houses(1e3);
  const Words again{"--out", folder.path() + "/again.keras", "--learning-rate=0", "--epochs=1"};
  for (const std::string& given : {layers(), graph}) {
    const double first = r2(train(given, data, {"--standardize"}));
    EXPECT_GT(first, 0.98);
    EXPECT_NEAR(r2(train(out, data, again + Words{"--standardize"})), first, 1e-6);
    EXPECT_NEAR(r2(train(given, data, again + Words{"--weights", out})), first, 1e-6);
    EXPECT_NEAR(r2(run("surefit", {"evaluate", given, "--weights", out, "--data", data, "--json"})),
                first, 1e-6);
    EXPECT_NEAR(r2(train(out, houses(5, "cheap.csv"), again + Words{"--relearn"})), first, 1e-4);
  }
}

TEST_F(OwnModel, WeightsThatFitTheLabelsAsTheyAreGetNoScaling) {
  const Sequential line{Input({1}), Dense(1)};
  line.set_weights({Tensor::from<float>({60}, {1, 1}), Tensor::from<float>({80'000})});
  const std::string given = folder.path() + "/line.keras";
  line.save(given);
  EXPECT_GT(r2(train(given, houses(1e3), {"--learning-rate=0", "--epochs=1"})), 0.99);
  EXPECT_EQ(load_model(out).layers().size(), 1);
}

TEST_F(OwnModel, TheLabelsCanBeLeftAsTheyAre) {
  EXPECT_LT(r2(train(layers(), houses(1e3), {"--standardize", "--no-label-scaling"})), 0);
  EXPECT_EQ(load_model(out).layers().size(), 3);
}

TEST_F(OwnModel, ANormalizationOfItsOwnIsAdapted) {
  const Outcome outcome =
      train(layers(R"({"class_name": "Normalization", "config": {}},)"), houses(1e3));
  EXPECT_GT(r2(outcome), 0.98);
  EXPECT_NEAR(load_model(out).get_weights()[0].item<double>(), 1500, 100);
}

TEST_F(OwnModel, ARunResumesWithTheScalingThatItBeganWith) {
  const std::string data = houses(1e3);
  const Words flags{"--standardize", "--validation-split=0.2", "--epochs=4"};
  const std::vector<double> whole = train(layers(), data, flags).series("val_loss");
  const Words resumed = flags + Words{"--run-dir", folder.path() + "/run", "--resume"};
  ASSERT_TRUE(ends(train(layers(), data, with_flags(resumed, {"--epochs=2"})), 0));
  EXPECT_EQ(train(layers(), data, resumed).series("val_loss"), whole);

  // This one's numbers are in its Encoding, and its labels are not scaled.
  Model model = load_model(layers());
  model.compile({.optimizer = Adam({.learning_rate = 0.02}), .outputs = {{.loss = "mse"}}});
  const std::string run_dir = folder.path() + "/plain";
  model.fit(Dataset::open(data, {.regression = true, .standardize = true}),
            {.device = "cpu", .verbose = false, .run_dir = run_dir});
  EXPECT_TRUE(ends(run("surefit", {"train", layers(), "--data", data, "--regression",
                                   "--standardize", "--epochs=2", "--learning-rate=0.02",
                                   "--run-dir", run_dir, "--resume", "--out", out}),
                   0, {"resuming from"}));
  EXPECT_EQ(load_model(out).layers().size(), 2);
}

TEST_F(OwnModel, StoppingEarlyKeepsTheBestEpoch) {
  const Outcome outcome =
      train(layers(), houses(1e3), {"--standardize", "--patience=2", "--epochs=500"});
  ASSERT_TRUE(ends(outcome, 0, {"40 of the 200 samples"}));
  const std::vector<double> losses = outcome.series("val_loss");
  const int best = outcome.json()["best_epoch"].as<int>();
  EXPECT_EQ(losses.size(), best + 2);
  EXPECT_EQ(losses.at(best - 1), std::ranges::min(losses));
  EXPECT_NEAR(outcome.json()["score"]["rmse"].as<double>() / std::sqrt(losses[best - 1]), 1, 1e-4);
}

}  // namespace
}  // namespace surefit::testing
