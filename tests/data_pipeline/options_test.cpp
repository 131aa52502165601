// Every option is obeyed or refused, and files that change are noticed.

#include <chrono>
#include <cmath>
#include <filesystem>
#include <set>

#include "io/encoding.h"
#include "support/process.h"
#include "surefit/dataset.h"

namespace surefit::testing {
namespace {

class Opening : public ::testing::Test {
 protected:
  Opening() {
    for (const char* name : {"a/1", "a/2", "b/1", "b/2"}) {
      folder.write(fmt::format("texts/{}.txt", name), fmt::format("a text in {}", name));
      folder.write(fmt::format("images/{}.png", name), read_file("tests/images/files/rgb.png"));
    }
    folder.write("arrays/x_train.npy",
                 npy_file(Tensor::from<float>({1, 10, 3, 10, 5, 40, 7, 40}, {4, 2})));
    folder.write("arrays/y_train.npy", npy_file(Tensor::from<std::int32_t>({0, 1, 0, 1})));
    folder.write("cifar/data_batch_1.bin", std::string(3073, '\1'));
    folder.write("records", read_file("tests/images/files/table.tfrecord"));
    folder.write("table",
                 "id,size,colour,text,label,other\n7,1,red,so so,0,1\n9,2,blue,fine,1,0\n");
  }

  std::string at(const std::string& name) const { return folder.path() + "/" + name; }
  static Tensor inputs_of(const Dataset& data) { return data.batches().next().value().x; }

  ScratchFolder folder;
};

TEST_F(Opening, AnOptionIsRefusedWhereItDoesNotApply) {
  struct Case {
    const char* flag;
    DataOptions options;
    std::set<std::string> takers;
  };
  const std::vector<Case> cases{
      {"--label", {.label = "colour"}, {"table", "records"}},
      {"--regression", {.regression = true}, {"table", "records", "arrays"}},
      {"--ignore", {.ignored_columns = {"colour"}}, {"table", "records"}},
      {"--categorical", {.categorical_columns = {"colour"}}, {"table", "records"}},
      {"text", {.text_columns = {"colour"}}, {"table"}},
      {"--standardize", {.standardize = true}, {"table", "records", "arrays"}},
      {"--on-bad-sample",
       {.on_bad_sample = OnBadSample::Skip},
       {"table", "records", "texts", "images", "cifar"}},
      {"--vocabulary-size", {.text = {.vocabulary_size = 9}}, {"table", "texts"}},
      {"--text-length", {.text = {.length = 9}}, {}},
      {"--image-size", {.image = {4, 4}}, {"images", "cifar"}},
      {"--delimiter", {.table = {.delimiter = ','}}, {"table"}},
      {"--decimal", {.table = {.decimal = '.'}}, {"table"}},
      {"--header", {.table = {.header = true}}, {"table"}},
      {"--no-quotes", {.table = {.quotes = false}}, {"table"}},
      {"--charset", {.charset = "latin1"}, {"table", "texts"}},
      {"validation_split", {.validation_split = 0.5}, {}}};
  for (const Case& each : cases) {
    for (const char* name : {"table", "records", "texts", "images", "cifar", "arrays"}) {
      SCOPED_TRACE(fmt::format("{} on {}", each.flag, name));
      const auto open = [&] { return Dataset::open(at(name), each.options); };
      if (each.takers.contains(name)) {
        EXPECT_NO_THROW(Dataset::open_inputs(at(name), open().encoding(), each.options));
      } else {
        EXPECT_TRUE(throws<InputError>(open, {each.flag}));
      }
    }
  }
}

TEST_F(Opening, OptionsMustAgreeWithTheEncodingAndEachOther) {
  const auto refused = [&](const DataOptions& options, const SharedEncoding& encoding,
                           const Words& parts) {
    return throws<InputError>([&] { Dataset::open(at("table"), options, encoding); }, parts);
  };
  const SharedEncoding learnt =
      Dataset::open(at("table"), {.ignored_columns = {"other"}}).encoding();
  EXPECT_TRUE(
      refused({.ignored_columns = {"SIZE"}}, learnt, {"--ignore", "an input", "--relearn"}));
  EXPECT_TRUE(refused({.ignored_columns = {"label"}}, learnt, {"--ignore", "the labels"}));
  EXPECT_TRUE(refused({.categorical_columns = {"size"}}, learnt, {"--categorical"}));
  EXPECT_TRUE(refused({.text_columns = {"colour"}}, learnt, {"--text"}));
  EXPECT_TRUE(refused({.regression = true}, learnt, {"--regression"}));
  EXPECT_TRUE(refused({.standardize = true}, learnt, {"--standardize"}));
  EXPECT_TRUE(refused({.text = {.vocabulary_size = 9}}, learnt, {"--vocabulary-size", "10000"}));
  EXPECT_TRUE(refused({.label = "size"}, learnt, {"--label", "an input"}));
  EXPECT_TRUE(refused({.label = "id", .ignored_columns = {"id"}}, {}, {"other options"}));
  EXPECT_TRUE(refused({.ignored_columns = {"id"}, .text_columns = {"id"}}, {}, {"other options"}));

  const Dataset relabelled = Dataset::open(at("table"), {.label = "other"}, learnt);
  EXPECT_TRUE(close(relabelled.batches().next().value().y, {1, 0}));
  EXPECT_EQ(relabelled.encoding()->label, "other");
  const SharedEncoding ids = Dataset::open(at("texts"), {.text = {TextForm::Ids}}).encoding();
  EXPECT_EQ(Dataset::open_test(at("texts"), ids, {.text = {.length = 3}}).input_shape(), Shape{3});
  const SharedEncoding images = Dataset::open(at("images")).encoding();
  EXPECT_EQ(Dataset::open_test(at("images"), images, {.image = {2, 5}}).input_shape(),
            (Shape{2, 5, 3}));
}

TEST_F(Opening, ArraysAreStandardizedByTheRowsThatTrain) {
  const Dataset data = Dataset::open(at("arrays"), {.standardize = true});
  const double step = 1 / std::sqrt(5.0);
  EXPECT_TRUE(close(inputs_of(data), {-3 * step, -1, -step, -1, step, 1, 3 * step, 1}));
  const auto [kept, held_out] = data.split(0.5);
  EXPECT_TRUE(close(inputs_of(kept), {-1, 0, 1, 0}));
  EXPECT_TRUE(close(inputs_of(held_out), {3, 30, 5, 30}));
  const std::string bytes =
      folder.write("new.npy", npy_file(Tensor::from<std::uint8_t>({4, 12}, {1, 2})));
  EXPECT_TRUE(close(inputs_of(Dataset::open_inputs(bytes, kept.encoding())), {2, 2}));

  const SharedEncoding table = Dataset::open(at("table"), {.standardize = true}).encoding();
  EXPECT_EQ(Dataset::open_inputs(bytes, table).findings().at(0).id, "encoding-unused");
}

TEST_F(Opening, RecordsAreStandardizedByThoseThatTrain) {
  const Dataset data = Dataset::open(
      at("records"), {.ignored_columns = {"colour", "count", "x"}, .standardize = true});
  const std::vector<double> kept = to_doubles(inputs_of(data.split(0.3).first));
  ASSERT_EQ(kept.size(), 2);
  EXPECT_NEAR(std::abs(kept[0]), 1, 1e-6);
  EXPECT_NEAR(kept[0] + kept[1], 0, 1e-6);
}

TEST_F(Opening, WordsOfTheValidationSetStayOutOfTheVocabulary) {
  std::string table = "text,label\n";
  for (int i = 1; i <= 30; ++i) {
    const std::string text = i % 10 == 0 ? "" : fmt::format("w{}", i);
    table += fmt::format("{},{}\n", text, 12 - i % 3 * 5);
    folder.write(fmt::format("words/{}/{}", i % 3, i) + ".txt", text);
  }
  for (const std::string& path : {folder.write("words.csv", table), at("words")}) {
    const DataSplits data =
        Dataset::open_splits(path, {.on_bad_sample = OnBadSample::Skip, .validation_split = 0.3});
    std::set<std::string> expected;
    for (std::int64_t i = 0; i < data.train.size(); ++i)
      expected.insert("w" + std::filesystem::path(data.train.origin(i)).stem().string());
    const Words words = data.train.vocabulary();
    EXPECT_EQ(std::set(words.begin(), words.end()), expected);
    EXPECT_EQ(data.validation.value().size(), 9);
  }
}

TEST_F(Opening, AFileThatChangesGivesItsOldSamplesOrAnError) {
  const auto rewrite = [&](const std::string& name) {
    const auto before = std::filesystem::last_write_time(at(name));
    std::string bytes = read_file(at(name));
    bytes.back() ^= 1;
    folder.write(name, bytes);
    std::filesystem::last_write_time(at(name), before + std::chrono::seconds(1));
  };
  for (const char* name : {"images/b/2.png", "cifar/data_batch_1.bin", "records"}) {
    const Dataset data = Dataset::open(at(*std::filesystem::path(name).begin()));
    rewrite(name);
    EXPECT_TRUE(throws<InputError>([&] { inputs_of(data); }, {name, "was changed"}));
  }
  for (const char* name : {"arrays/x_train.npy", "texts/b/2.txt", "table"}) {
    const Dataset data = Dataset::open(at(*std::filesystem::path(name).begin()));
    const Tensor before = inputs_of(data);
    rewrite(name);
    EXPECT_TRUE(same(inputs_of(data), before, 0));
  }
}

}  // namespace
}  // namespace surefit::testing
