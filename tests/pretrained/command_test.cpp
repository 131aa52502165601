// The command on BERT folders.

#include <csignal>
#include <thread>

#include "samples.h"

namespace surefit::testing {
namespace {

Words on(const std::string& verb, const std::string& model, const std::string& data,
         const Words& flags) {
  return with_flags({verb, model, "--data", data, "--json", "--device", "cpu"}, flags);
}

Outcome surefit(const std::string& verb, const std::string& model, const std::string& data,
                const Words& flags = {}) {
  return run("surefit", on(verb, model, data, flags));
}

/// Short texts whose first word tells the class.
std::string table_of(int rows, const char* header = "id,body,stars\n") {
  std::string table = header;
  for (int i = 0; i < rows; ++i) {
    table += fmt::format("{},{} {} {},{}\n", i, i % 2 == 1 ? "good" : "bad",
                         i % 3 == 0 ? "the film is" : "a", std::string(1 + i % 17, '!'),
                         i % 2 == 1 ? "up" : "down");
  }
  return table;
}

using FineTuning = DeviceTest;
ON_EACH_DEVICE(FineTuning);

TEST_P(FineTuning, TakesTheStepsOfPyTorch) {
  const Outcome outcome = surefit(
      "train", kTiny, kReviews,
      {"--validation-split", "0", "--learning-rate", "0.01", "--device", to_string(device())});
  ASSERT_TRUE(ends(outcome, 0, {"adamw", "3 epochs", "encoding-reused", "cut to 64 tokens"}));
  const std::vector<double> losses = list_of<double>(expected("losses"));
  for (std::size_t i = 0; i < losses.size(); ++i)
    EXPECT_NEAR(outcome.series("loss").at(i), losses[i], device().is_gpu() ? 5e-3 : 1e-4);
}

TEST(FineTuningCommand, ASignalSavesTheWeightsInAnotherFolder) {
  const ScratchFolder work;
  Process process("surefit", on("train", kTiny, kReviews,
                                {"--epochs=1000000", "--validation-split=0", "--out",
                                 work.path() + "/tuned/"}));
  while (process.running() && process.err().find("Epoch") == std::string::npos)
    std::this_thread::yield();
  process.send(SIGTERM);
  ASSERT_TRUE(ends(process.wait(), -SIGTERM));
  EXPECT_EQ(names_in(work.path()), Words{"tuned.unfinished"});
  EXPECT_TRUE(ends(surefit("evaluate", work.path() + "/tuned.unfinished", kReviews), 0));
}

TEST(FineTuningCommand, WritesAFolderThatTheOtherCommandsTake) {
  const TinyCopy source;
  source.drop_head();
  const ScratchFolder work;
  const std::string data = work.write("data.csv", table_of(100));
  const std::string out = work.path() + "/tuned";
  const Outcome trained =
      surefit("train", source.path(), data,
              {"--out", out, "--test", data, "--seed", "1", "--batch-size", "8", "--epochs", "6",
               "--learning-rate", "0.02", "--run-dir", work.path() + "/run"});
  ASSERT_TRUE(
      ends(trained, 0,
           {"classifier is newly initialised", "10 validation", "rises to 0.02 in 7 steps"}));
  EXPECT_EQ(trained.json()["test"]["accuracy"].as<double>(), 1);

  const Outcome measured = surefit("evaluate", out, data, {"--batch-size", "8"});
  EXPECT_EQ(measured.json()["test"]["loss"].as<double>(),
            trained.json()["test"]["loss"].as<double>());
  work.write("texts/down/1.txt", "bad a !!");
  work.write("texts/up/2.txt", "good a !");
  EXPECT_EQ(
      surefit("evaluate", out, work.path() + "/texts").json()["test"]["accuracy"].as<double>(), 1);
  const std::string fresh =
      work.write("new.csv", "tweet\ngood a !\nbad a !!!!!!!!!!!!!!!!\ngood a !!\n");
  ASSERT_TRUE(ends(surefit("predict", out, fresh, {"--out", work.path() + "/p.csv"}), 0));
  EXPECT_TRUE(message_has(read_file(work.path() + "/p.csv"),
                          {"sample,class,down,up\n1,up,", "\n2,down,", "\n3,up,"}));
  const std::string bare = work.write("bare.csv", "the film is good\nthe film is bad\n");
  EXPECT_TRUE(
      ends(surefit("predict", out, bare, {"--out", work.path() + "/p.npy"}), 0, {"--no-header"}));
  EXPECT_EQ(run("surefit", {"summary", out, "--json"}).json()["class_name"].as<std::string>(),
            "BertClassifier");
}

TEST(FineTuningCommand, KeepsTheBestEpochAndNotTheLast) {
  const ScratchFolder work;
  // Whatever is learnt of these amounts makes the validation set's loss worse.
  work.write("train.csv", "text,label\ngood,5.5\nbad,5.5\n");
  const std::string held = work.write("val.csv", "text,label\ngood,-5.5\nbad,-5.5\n");
  const Outcome outcome =
      surefit("train", kTiny, work.path(),
              {"--relearn", "--test", held, "--learning-rate", "0.01", "--seed", "1"});
  ASSERT_TRUE(ends(outcome, 0));
  EXPECT_EQ(outcome.json()["best_epoch"].as<int>(), 1);
  EXPECT_LT(outcome.series("val_loss")[0], outcome.series("val_loss")[2]);
  EXPECT_NEAR(outcome.json()["test"]["loss"].as<double>(), outcome.series("val_loss")[0], 1e-4);
}

TEST(FineTuningCommand, ResumesToTheBitsOfAnUnbrokenRun) {
  const TinyCopy source;
  source.drop_head();
  source.edit("config.json", R"("hidden_dropout_prob": 0.0)", R"("hidden_dropout_prob": 0.1)");
  const ScratchFolder work;
  const std::string data = work.write("data.csv", table_of(401));
  const auto words = [&](const std::string& name) {
    return on("train", source.path(), data,
              {"--seed", "1", "--batch-size", "2", "--learning-rate", "0.01", "--resume",
               "--run-dir", work.path() + "/run-" + name, "--out", work.path() + "/" + name});
  };
  ASSERT_TRUE(ends(run("surefit", words("whole")), 0));
  Process broken("surefit", words("broken"));
  while (broken.running() &&
         !std::filesystem::exists(work.path() + "/run-broken/checkpoint-000001.keras"))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  broken.send(SIGINT);
  broken.wait();
  ASSERT_TRUE(ends(run("surefit", words("broken")), 0, {"resuming from"}));
  EXPECT_TRUE(read_file(work.path() + "/broken/model.safetensors") ==
              read_file(work.path() + "/whole/model.safetensors"));
}

TEST(FineTuningCommand, TakesClassFoldersAndClassNumbers) {
  const ScratchFolder work;
  for (const char* name : {"texts/no/1.txt", "texts/no/2.txt", "texts/yes/1.txt"})
    work.write(name, name);
  const Outcome outcome =
      surefit("train", kTiny, work.path() + "/texts", {"--relearn", "--epochs", "1"});
  ASSERT_TRUE(ends(outcome, 0));
  EXPECT_EQ(list_of<std::string>(outcome.json()["classes"]), (Words{"no", "yes"}));

  const Outcome named =
      surefit("evaluate", kTiny, work.write("a.csv", "text,label\na,good\nb,bad\n"));
  const Outcome numbered =
      surefit("evaluate", kTiny, work.write("b.csv", "stars,review\n2,a\n0,b\n"));
  ASSERT_TRUE(ends(numbered, 0, {"classes-numbered"}));
  EXPECT_EQ(numbered.json()["test"]["loss"].as<double>(),
            named.json()["test"]["loss"].as<double>());
}

TEST(FineTuningCommand, RefusesBeforeTraining) {
  const TinyCopy source;
  const ScratchFolder work;
  const auto refuses = [&](const std::string& data, const Words& flags,
                           const std::string& message) {
    return ends(surefit("train", source.path(), data, flags), 2, {message});
  };
  const std::string out = work.path() + "/out";
  EXPECT_TRUE(refuses(kReviews, {"--out", source.path() + "/."}, "holds an input"));
  EXPECT_TRUE(refuses(kReviews, {"--out", out, "--run-dir", out + "/run"}, "must lie outside"));
  EXPECT_TRUE(refuses(kReviews, {"--out", out + ".keras"}, "saved as a folder"));
  EXPECT_TRUE(refuses(kReviews, {"--out", out + "/a/b"}, "does not exist"));
  EXPECT_TRUE(refuses(kReviews, {"--text-length", "65"}, "2 to 64 tokens"));
  EXPECT_TRUE(refuses(kReviews, {"--optimizer", "sgd"}, "does not apply"));
  EXPECT_TRUE(
      refuses(work.write("a.csv", "text,review,label\na,b,good\n"), {}, "name it with --text"));
  EXPECT_TRUE(refuses(work.write("a.csv", "size,kind\n1,good\n2,bad\n"), {}, "none stands out"));
  EXPECT_TRUE(refuses(work.write("b.csv", "text,label\na,3\n"), {}, "is not a class"));
  EXPECT_TRUE(refuses(work.write("c.csv", "text,label\na,x\nb,x\n"), {"--relearn"}, "two classes"));
  EXPECT_TRUE(ends(surefit("train", "bert-base-uncased", kReviews), 2, {"downloaded first"}));
  EXPECT_EQ(names_in(work.path()), (Words{"a.csv", "b.csv", "c.csv"}));
}

}  // namespace
}  // namespace surefit::testing
