#include "surefit/predictor.h"

#include <cmath>

#include "support/files.h"
#include "support/testing.h"

namespace surefit::testing {
namespace {

TEST(TrainedModel, GivesRowsInMemoryTheAnswersOfTheirFile) {
  const ScratchFolder folder;
  const Dataset data = Dataset::open(folder.write(
      "t.csv",
      "size;zip;sold;new;label\n1,5;01234;31/01/2024;TRUE;cat\n;75001;01/02/2024;FALSE;dog\n"));
  Sequential model{Dense(2)};
  model.compile({.loss = SparseCategoricalCrossentropy({.from_logits = true})});
  model.fit(data, {.device = "cpu", .verbose = false});
  model.save(folder.path() + "/m.keras");

  std::vector<std::string> found;
  const TrainedModel trained =
      load(folder.path() + "/m.keras", {.device = "cpu", .on_finding = [&](const Finding& finding) {
                                          found.push_back(finding.id);
                                        }});
  const Predictions rows = trained.predict(
      {{{"size", 1.234}, {"zip", 1234}, {"sold", "03/02/2024"}, {"new", true}},
       {{"zip", 75001}, {"sold", "2024-02-04"}, {"new", false}, {"note", "passed over"}},
       {}});
  const std::string file = folder.write(
      "u.csv", "size,zip,sold,new\n1.234,01234,2024-02-03,TRUE\n,75001,2024-02-04,FALSE\n");
  const std::vector<float> logits =
      model.predict(Dataset::open_inputs(file, model.encoding())).to_vector<float>();
  const std::vector<float> values = rows.values.to_vector<float>();
  ASSERT_EQ(rows.values.shape(), (Shape{3, 2}));
  for (std::size_t row = 0; row < 2; ++row) {
    const double dog = 1 / (1 + std::exp(double{logits[2 * row]} - logits[2 * row + 1]));
    EXPECT_NEAR(values[2 * row + 1], dog, 1e-6);
    EXPECT_EQ(rows.classes[row], dog > 0.5 ? "dog" : "cat");
  }
  EXPECT_TRUE(std::isnan(values[4]));
  EXPECT_EQ(rows.classes[2], "");
  EXPECT_EQ(rows.columns, (std::vector<std::string>{"cat", "dog"}));
  EXPECT_EQ(found, (std::vector<std::string>{"samples-unreadable", "missing-values"}));

  EXPECT_TRUE(throws<InputError>([&] { trained.predict({{{"size", 1}}}); }, {"no column \"zip\""}));
  EXPECT_TRUE(throws<InputError>([&] { trained.predict_texts({"a"}); }, {"4 columns"}));
  EXPECT_TRUE(
      throws<InputError>([&] { trained.predict_images({{.path = "a.png"}}); }, {"not images"}));
}

TEST(TrainedModel, GivesTextsTheAnswersOfTheirFile) {
  const ScratchFolder folder;
  const std::string file = folder.write("t.csv", "text\n\"Good, \"\"very\"\" good\"\nbad\n");
  for (const char* path : {"tests/stored/0.1.0/text.keras", "tests/stored/0.1.0/bert"}) {
    const TrainedModel trained = load(path, {.device = "cpu", .on_finding = [](const Finding&) {}});
    const Dataset inputs = Dataset::open_inputs(file, trained.model().encoding());
    EXPECT_EQ(trained.predict_texts({"Good, \"very\" good", "bad"}).values.to_vector<float>(),
              trained.predict_dataset(inputs).values.to_vector<float>());
  }
}

}  // namespace
}  // namespace surefit::testing
