// `train` without a MODEL, and the score that every run ends with.

#include <cmath>
#include <filesystem>
#include <functional>
#include <random>

#include "support/process.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

class DefaultModel : public ::testing::Test {
 protected:
  /// Takes three standard normal numbers, and gives a line's cells.
  using Row = std::function<std::string(double a, double b, double noise)>;

  std::string table(const std::string& name, const std::string& header, int rows, const Row& row) {
    std::normal_distribution<double> normal;
    std::string text = header + "\n";
    for (int i = 0; i < rows; ++i) {
      const double a = normal(random), b = normal(random);
      text += row(a, b, normal(random)) + "\n";
    }
    return folder.write(name, text);
  }

  Outcome train(const std::string& data, const Words& flags = {}) const {
    return run("surefit", with_flags({"train", "--data", data, "--out", model, "--seed=1", "--json",
                                      "--device=cpu"},
                                     flags));
  }

  /// The score on 300 further rows.
  Json score(const std::string& header, int rows, const Row& row, const Words& flags = {}) {
    const std::string data = table("rows.csv", header, rows, row);
    const Outcome outcome =
        train(data, flags + Words{"--test", table("new.csv", header, 300, row)});
    EXPECT_TRUE(ends(outcome, 0));
    return outcome.json()["score"];
  }

  std::vector<double> predict(const std::string& data) const {
    const Model trained = load_model(model);
    return to_doubles(
        trained.predict(Dataset::open_inputs(data, trained.encoding()), {.device = "cpu"}));
  }

  std::mt19937 random{1};
  ScratchFolder folder;
  std::string model = folder.path() + "/model.keras";
  Row prices = [](double a, double b, double noise) {
    return fmt::format("{},{},{:.0f}", 1500 + 400 * a, b,
                       2e5 + 5e4 * a + 4e4 * std::sin(2 * b) + 5e3 * noise);
  };
  Row rare = [](double a, double b, double noise) {
    return fmt::format("{},{},{}", a, b, a + 0.5 * noise > 1.7 ? "ill" : "well");
  };
};

TEST_F(DefaultModel, LearnsWhatALinearModelCannot) {
  const Outcome outcome = train(table("rows.csv", "area,b,price", 300, prices));
  ASSERT_TRUE(ends(outcome, 0, {"60 of the 300 samples", "Model: an ensemble", "all 300 samples"}));
  const Json score = outcome.json()["score"];
  EXPECT_EQ(score["set"].as<std::string>(), "validation");
  EXPECT_GT(score["r2"].as<double>(), 0.95);  // A line reaches 0.8.
  // It is that of the best epoch, whose loss is in the label's units.
  const double least = std::ranges::min(outcome.series("val_loss"));
  EXPECT_EQ(outcome.series("val_loss").at(outcome.json()["best_epoch"].as<int>() - 1), least);
  EXPECT_NEAR(score["rmse"].as<double>() / std::sqrt(least), 1, 1e-4);
  EXPECT_NEAR(predict(folder.write("new.csv", "b,area\n0,1900\n"))[0], 250'000, 10'000);

  const Outcome more =
      run("surefit", {"train", model, "--data", folder.path() + "/rows.csv", "--json"});
  EXPECT_TRUE(ends(more, 0, {"Optimizer: adam, learning rate 0.0005"}));
  EXPECT_GT(more.json()["score"]["r2"].as<double>(), 0.95);
}

TEST_F(DefaultModel, TheScoreOfAmountsIsThatOfThePredictions) {
  ASSERT_TRUE(ends(train(table("rows.csv", "area,b,price", 50, prices), {"--epochs=2"}), 0));
  const std::string rows =
      folder.write("new.csv", "area,b,price\n900,0,100\n1500,1,400\n2000,2,1000\n");
  const std::vector<double> labels{100, 400, 1000}, answers = predict(rows);
  double absolute = 0, squared = 0;
  for (int i = 0; i < 3; ++i) {
    absolute += std::abs(answers[i] - labels[i]) / 3;
    squared += std::pow(answers[i] - labels[i], 2) / 3;
  }
  const Json score = run("surefit", {"evaluate", model, "--data", rows, "--json"}).json()["score"];
  EXPECT_NEAR(score["mae"].as<double>() / absolute, 1, 1e-5);
  EXPECT_NEAR(score["rmse"].as<double>() / std::sqrt(squared), 1, 1e-5);
  EXPECT_NEAR(score["r2"].as<double>() / (1 - squared / 140'000), 1, 1e-5);
  EXPECT_NEAR(score["baseline"]["mae"].as<double>(), 1000.0 / 3, 1e-9);
  EXPECT_NEAR(score["baseline"]["rmse"].as<double>(), std::sqrt(140'000), 1e-9);
}

TEST_F(DefaultModel, NoUnitChangesTheFit) {
  std::vector<double> scores;
  for (const double unit : {1.0, 1e-12, 1e15}) {
    random.seed(1);
    const Row row = [&](double a, double b, double noise) {
      return fmt::format("{:e},{},{:e}", a * unit, b, (a + b * b + 0.1 * noise) * unit);
    };
    scores.push_back(score("a,b,y", 100, row, {"--epochs=20", "--regression"})["r2"].as<double>());
    EXPECT_GT(scores.back(), 0.7);
    EXPECT_NEAR(scores.back(), scores[0], 0.02);
  }
}

TEST_F(DefaultModel, TypingErrorsDoNotSpoilIt) {
  int line = 0;
  const Row row = [&](double a, double b, double noise) {
    const bool trains = ++line <= 400;
    const double y = a + b + 0.1 * noise;
    return fmt::format("{},{},{}", line % 150 == 7 ? 999'999 : a, b,
                       trains && line % 100 == 9 ? 1000 * y : y);
  };
  EXPECT_GT(score("a,b,y", 400, row)["r2"].as<double>(), 0.9);
}

TEST_F(DefaultModel, ItUsesManyCategoriesGapsAndWords) {
  const Row row = [&](double a, double b, double noise) {
    const auto shop = random() % 40;
    return fmt::format("shop{},{},it was a {} day,{}", shop, a > 0.5 ? "" : fmt::to_string(noise),
                       b > 0 ? "fine" : "dull",
                       (shop % 2 == 1 ? 1.5 : 0) + (a > 0.5 ? 1.5 : 0) + (b > 0 ? 1.5 : 0));
  };
  // Without any one of the three, R² stays below 0.7.
  EXPECT_GT(score("shop,gauge,text,y", 400, row, {"--vocabulary-size=20"})["r2"].as<double>(), 0.9);
}

TEST_F(DefaultModel, ItClassifiesTexts) {
  const Row row = [](double a, double b, double /*noise*/) {
    return fmt::format("the {} was quite {},{}", b > 0 ? "film" : "book", a > 0 ? "fine" : "dull",
                       a > 0 ? "good" : "bad");
  };
  EXPECT_EQ(score("text,label", 60, row)["accuracy"].as<double>(), 1);
}

TEST_F(DefaultModel, SeveralLabelsCountAlikeWhateverTheirUnits) {
  const Row amounts = [](double a, double b, double /*noise*/) {
    return fmt::format("{},{},{},{}", a, b, 1e6 * a, 1e-3 * std::abs(b));
  };
  for (const Json& label :
       score("a,b,y,z", 200, amounts, {"--label=y", "--label=z"})["labels"].items())
    EXPECT_GT(label["r2"].as<double>(), 0.9);
}

TEST_F(DefaultModel, ClassWeightsFindMoreOfARareClass) {
  const auto recall = [&](const Words& flags) {
    random.seed(1);
    const Json all = score("a,b,label", 400, rare, flags + Words{"--epochs=15"});
    const Json ill = all["classes"].items().at(0), well = all["classes"].items().at(1);
    EXPECT_EQ(ill["class"].as<std::string>(), "ill");
    EXPECT_DOUBLE_EQ(all["baseline"]["accuracy"].as<double>(), well["samples"].as<double>() / 300);
    EXPECT_DOUBLE_EQ(all["balanced_accuracy"].as<double>(),
                     (ill["recall"].as<double>() + well["recall"].as<double>()) / 2);
    EXPECT_GT(all["auc"].as<double>(), 0.9);
    return ill["recall"].as<double>();
  };
  const double plain = recall({});
  EXPECT_GT(recall({"--class-weight=balanced", "--metrics=auc"}), plain + 0.2);
  EXPECT_GT(recall({"--class-weight=ill=20"}), plain + 0.2);
}

TEST_F(DefaultModel, GuardsNameColumnsClassesAndFlags) {
  const Row leaky = [](double a, double b, double /*noise*/) {
    return fmt::format("{},{},{},{}", b > 0 ? "x" : "y", a, a > 1.6 ? 5 : 2,
                       a > 1.6 ? "ill" : "well");
  };
  EXPECT_TRUE(ends(train(table("rows.csv", "kind,a,copy,label", 400, leaky), {"--epochs=1"}), 0,
                   {"copied in column \"copy\"", "class \"well\" has", "--class-weight balanced"}));
}

TEST_F(DefaultModel, AGivenValidationSetIsNeverTrainedOn) {
  table("sets/train.csv", "area,b,price", 100, prices);
  const std::string held = table("sets/val.csv", "area,b,price", 30, prices);
  const Outcome outcome = train(folder.path() + "/sets", {"--epochs=20"});
  EXPECT_FALSE(outcome.json()["model"].has("refit_epochs"));
  const Json test = run("surefit", {"evaluate", model, "--data", held, "--json"}).json()["test"];
  EXPECT_NEAR(test["loss"].as<double>() / std::ranges::min(outcome.series("val_loss")), 1, 1e-5);
}

TEST_F(DefaultModel, ItResumesInAnyStage) {
  const std::string rows = table("rows.csv", "area,b,price", 60, prices);
  const std::string run_dir = folder.path() + "/run";
  const Words flags{"--epochs=8", "--run-dir", run_dir, "--resume"};
  ASSERT_TRUE(ends(train(rows, flags), 0));
  const std::vector<double> expected = predict(rows);
  EXPECT_TRUE(ends(train(rows, flags), 0, {"resuming from"}));
  EXPECT_EQ(predict(rows), expected);
  for (const std::string& name : names_in(run_dir)) {
    if (name != "cautious") std::filesystem::remove_all(std::filesystem::path(run_dir) / name);
  }
  EXPECT_TRUE(ends(train(rows, flags), 0, {"resuming from", "holds no checkpoint"}));
  EXPECT_EQ(predict(rows), expected);
}

TEST_F(DefaultModel, BadFlagsAndDataAreRefusedWithTheirCause) {
  const std::string classes = table("rows.csv", "a,b,label", 100, rare);
  const std::string amounts = table("prices.csv", "area,b,price", 100, prices);
  EXPECT_TRUE(ends(train(classes, {"--class-weight=sick=2"}), 2, {"\"sick\"", "ill, well"}));
  EXPECT_TRUE(ends(train(classes, {"--class-weight=ill=-1"}), 2, {"ill=-1"}));
  EXPECT_TRUE(ends(train(amounts, {"--class-weight=balanced"}), 2, {"one class for each sample"}));
  EXPECT_TRUE(ends(train(classes, {"--metrics=r2"}), 2, {"r2 is for amounts"}));
  EXPECT_TRUE(ends(train(amounts, {"--metrics=recall"}), 2, {"recall is for classes"}));
  EXPECT_TRUE(ends(train(amounts, {"--metrics=luck"}), 2, {"luck", "mean_absolute_error"}));
  EXPECT_TRUE(ends(train(amounts, {"--monitor=val_luck"}), 2, {"val_luck", "val_loss"}));
  EXPECT_TRUE(
      ends(train(amounts, {"--early-stopping", "--validation-split=0"}), 2, {"needs validation"}));
  EXPECT_TRUE(ends(train(amounts, {"--weights", model}), 2, {"needs a MODEL"}));
  EXPECT_TRUE(ends(train(table("few.csv", "area,b,price", 4, prices), {"--regression"}), 2,
                   {"only 4 samples"}));
  EXPECT_FALSE(std::filesystem::exists(model));
}

}  // namespace
}  // namespace surefit::testing
