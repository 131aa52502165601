// Checkpoints from C++. The command's tests kill and resume real processes.

#include "io/zip.h"
#include "support/process.h"
#include "support/run_folder.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

// Two epochs of `train`, written by the first release. Never write this file again.
const std::string kVersion1 = "tests/formats/files/checkpoint_version_1.keras";

Sequential small_model() {
  random::set_seed(1);
  Sequential model{Input({2}), Dense(3, "tanh"), Dropout(0.25), Dense(1)};
  model.compile({.optimizer = Adam({.learning_rate = 0.0625}), .loss = "mse", .metrics = {"mae"}});
  return model;
}

History train(Model& model, std::int64_t epochs, const std::string& folder = "") {
  const Tensor x = Tensor::from<float>({0, 1, 1, 0, 2, 1, -1, 2, 0, -2, 1, 1}, {6, 2});
  const Tensor y = Tensor::from<float>({1, -1, 0, 2, -2, 1}, {6, 1});
  return model.fit(x, y,
                   {.epochs = epochs,
                    .batch_size = 2,
                    .validation_split = 0.2,
                    .seed = 5,
                    .device = "cpu",
                    .verbose = false,
                    .run_dir = folder,
                    .resume = !folder.empty()});
}

void expect_as_unbroken(const Model& model, const History& history, double tolerance) {
  Sequential whole = small_model();
  const History expected = train(whole, 4);
  for (const auto& [name, values] : expected.metrics) {
    const std::vector<double>& found = history.metrics.at(name);
    EXPECT_TRUE(close(Tensor::from<float>({found.begin(), found.end()}), values, tolerance))
        << name;
  }
  for (std::size_t i = 0; i < whole.weights().size(); ++i) {
    EXPECT_TRUE(same(model.get_weights()[i], whole.get_weights()[i], tolerance));
  }
}

TEST(Checkpoint, ResumesInANewModelWithOtherNamesOrInTheSameOne) {
  const ScratchFolder folder;
  const std::string notes = folder.write("checkpoint-1.keras", "the user's own");
  folder.write(".surefit-0123.part", "left by a killed run");
  Sequential first = small_model();
  train(first, 2, folder.path());
  Sequential second = small_model();
  train(second, 3, folder.path());
  first.setup().optimizer.set_learning_rate(1);
  expect_as_unbroken(first, train(first, 4, folder.path()), 0);
  EXPECT_EQ(names_beside_records(folder.path()).size(), 4);  // With the lock and the user's file.
  EXPECT_EQ(read_file(notes), "the user's own");
}

TEST(Checkpoint, OfVersion1StillResumesAndLoads) {
  const ScratchFolder folder;
  folder.write("checkpoint-000001.keras", read_file(kVersion1));
  Sequential model = small_model();
  const History history = train(model, 4, folder.path());
  EXPECT_TRUE(message_has(history.findings.back().message, {"after 2 epochs"}));
  expect_as_unbroken(model, history, 1e-5);
  EXPECT_EQ(load_model(kVersion1).setup().optimizer.iterations(), 4);
}

TEST(Checkpoint, ThatIsNewerOrDamagedIsRefusedAndKept) {
  std::map<std::string, std::string> members;
  for (const std::string& name : zip_members(kVersion1)) {
    members[name] = open_zip_member(kVersion1, name)->read_rest(1 << 20);
  }
  members["surefit/run.json"] = R"({"version": 2, "more": true})";
  const ScratchFolder folder;
  folder.write("checkpoint-000001.keras", read_file(kVersion1));
  folder.write_zip("checkpoint-000002.keras", members);
  Sequential model = small_model();
  const auto resume = [&] { train(model, 4, folder.path()); };
  EXPECT_TRUE(throws<InputError>(resume, {"000002.keras", "version 2", "up to version 1"}));

  folder.write("checkpoint-000001.keras", "");
  folder.write("checkpoint-000002.keras", read_file(kVersion1).replace(9000, 4, "oops"));
  EXPECT_TRUE(
      throws<InputError>(resume, {"no checkpoint can be read", "000001.keras", "checksum"}));
  EXPECT_EQ(model.setup().optimizer.iterations(), 0);
  EXPECT_EQ(names_in(folder.path()).size(), 3);
}

}  // namespace
}  // namespace surefit::testing
