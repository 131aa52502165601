// Models on data sets, and the Encoding in their files.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <random>
#include <set>

#include "data/dataset.h"
#include "io/encoding_file.h"
#include "support/process.h"
#include "support/run_folder.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

Model classifier(int units = 3) {
  random::set_seed(1);
  Sequential model{Dense(8, "tanh"), Dropout(0.2), Dense(units, "softmax")};
  model.compile({.loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  return model;
}

std::vector<double> weights_of(const Model& model) {
  std::vector<double> all;
  for (const Tensor& weight : model.get_weights()) {
    for (const double value : to_doubles(weight)) all.push_back(value);
  }
  return all;
}

bool has_finding(const History& history, const std::string& id) {
  return std::ranges::count(history.findings, id, &Finding::id) == 1;
}

/// Counts its reads, and calls `on_read` with each sample.
class WatchedReader final : public Reader {
 public:
  explicit WatchedReader(const Dataset& data) : inner_(DatasetImpl::of(data).reader) {}

  std::int64_t size() const override { return inner_->size(); }
  std::vector<TensorType> types() const override { return inner_->types(); }
  std::string origin(std::int64_t sample) const override { return inner_->origin(sample); }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    ++reads;
    if (on_read) on_read(sample);
    inner_->read(sample, arrays);
  }

  mutable std::atomic<int> reads = 0;
  std::function<void(std::int64_t)> on_read;

 private:
  std::shared_ptr<const Reader> inner_;
};

/// One table, as a file and as tensors.
class Table {
 protected:
  static constexpr int kRows = 1000;

  Table() {
    std::mt19937 engine(3);
    std::string text = "a,b,label\n";
    std::vector<float> inputs;
    std::vector<std::int32_t> labels;
    for (int row = 0; row < kRows; ++row) {
      labels.push_back(row * 3 / kRows);
      inputs.push_back(static_cast<float>(engine() % 8) / 4 + static_cast<float>(labels.back()));
      inputs.push_back(static_cast<float>(engine() % 8));
      text += fmt::format("{},{},c{}\n", inputs[inputs.size() - 2], inputs.back(), labels.back());
    }
    x = Tensor::from(inputs, {kRows, 2});
    y = Tensor::from(labels);
    path = folder.write("table.csv", text);
  }
  ~Table() { unsetenv("SUREFIT_DATA_MIB"); }

  Dataset watched() {
    const Dataset data = Dataset::open(path);
    reader = std::make_shared<WatchedReader>(data);
    return DatasetImpl::of(data).with_reader(reader).handle();
  }

  ScratchFolder folder;
  std::string path;
  Tensor x;
  Tensor y;
  std::shared_ptr<WatchedReader> reader;
  FitOptions options{.epochs = 2, .batch_size = 96, .seed = 5, .device = "cpu", .verbose = false};
};

class FitDataset : public DeviceTest, public Table {};
ON_EACH_DEVICE(FitDataset);
class OnDataset : public ::testing::Test, public Table {};

TEST_P(FitDataset, ResidentStreamedAndMappedFilesGiveTheWeightsThatTheirArraysDo) {
  options.device = to_string(device());
  Model expected = classifier();
  expected.fit(x, y, options);
  const Dataset data = Dataset::open(path);
  const auto same_sample = [](const Samples& sample, std::uint64_t) { return sample; };
  for (const Dataset& form : {data.stream(), data, data.map(same_sample), Dataset::from(x, y)}) {
    Model model = classifier();
    model.fit(form, options);
    EXPECT_EQ(weights_of(model), weights_of(expected));
    EXPECT_EQ(model.evaluate(form.shuffle(1)), expected.evaluate(x, y));
    EXPECT_TRUE(same(model.predict(form.shuffle(1)), expected.predict(x), 0));
  }
}

TEST_F(OnDataset, FitTakesTheBatchesThatIterationGives) {
  const Dataset data = Dataset::open(path).shuffle(9).batch(300);
  Model whole = classifier();
  EXPECT_EQ(whole.fit(data, options).steps_per_epoch, 4);
  Model by_hand = classifier();
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const Samples& batch : data.batches(epoch)) {
      by_hand.fit(batch.x, batch.y,
                  {.batch_size = 300, .shuffle = false, .device = "cpu", .verbose = false});
    }
  }
  EXPECT_EQ(weights_of(by_hand), weights_of(whole));
}

TEST_F(OnDataset, WhatFitsIsDecodedOnceAndWhatDoesNotIsStreamedWithAFinding) {
  Model model = classifier();
  const Dataset data = watched();
  EXPECT_FALSE(has_finding(model.fit(data, options), "data-streamed"));
  EXPECT_LT(reader->reads.exchange(0), 2 * kRows);
  model.fit(data.batch(50), options);
  model.evaluate(data);
  EXPECT_EQ(reader->reads, 0);

  setenv("SUREFIT_DATA_MIB", "0", 1);
  EXPECT_TRUE(has_finding(model.fit(watched(), options), "data-streamed"));
  EXPECT_GE(reader->reads, 2 * kRows);
}

TEST_F(OnDataset, AReadersErrorReachesTheCallerFromEveryWayIn) {
  const Dataset data = watched();
  reader->on_read = [](std::int64_t sample) {
    if (sample == 700) fail("row 700 is corrupt");
  };
  Model model = classifier();
  EXPECT_TRUE(throws<InputError>([&] { model.fit(data, options); }, {"row 700"}));
  EXPECT_TRUE(throws<InputError>([&] { model.fit(data.stream(), options); }, {"row 700"}));
  EXPECT_TRUE(throws<InputError>([&] { model.evaluate(data); }, {"row 700"}));
  EXPECT_TRUE(throws<InputError>([&] { model.predict(data); }, {"row 700"}));
}

TEST_F(OnDataset, AnInterruptionEndsTheFirstDecoding) {
  const std::atomic<bool> stop = true;
  options.interrupt = &stop;
  const Dataset data = watched();
  EXPECT_TRUE(classifier().fit(data, options).interrupted);
  EXPECT_TRUE(DatasetImpl::of(data).held().empty());
}

TEST_F(OnDataset, AStreamedRunIsResumedByAResidentOneButNotOnOtherData) {
  options.validation_split = 0.2;
  options.epochs = 4;
  Model unbroken = classifier();
  const History history = unbroken.fit(Dataset::open(path), options);
  EXPECT_TRUE(has_finding(history, "validation-sampled"));

  std::atomic<bool> stop = false;
  const auto stop_midway = [&, calls = std::make_shared<std::atomic<int>>()](const Samples& sample,
                                                                             std::uint64_t) {
    if (++*calls > 2200) stop = true;  // In the second or third epoch.
    return sample;
  };
  options.run_dir = folder.path() + "/run";
  options.resume = true;
  options.interrupt = &stop;
  EXPECT_TRUE(classifier().fit(Dataset::open(path).stream().map(stop_midway), options).interrupted);
  stop = false;
  Model resumed = classifier();
  EXPECT_EQ(resumed.fit(Dataset::open(path), options).metrics, history.metrics);
  EXPECT_EQ(weights_of(resumed), weights_of(unbroken));
  const std::string checkpoint =
      options.run_dir + "/" + names_beside_records(options.run_dir).back();
  EXPECT_EQ(load_model(checkpoint).class_names(), (Words{"c0", "c1", "c2"}));

  EXPECT_TRUE(throws<InputError>(
      [&] { classifier().fit(Dataset::open(path, {.standardize = true}), options); },
      {"cannot resume", "training data"}));
}

TEST_F(OnDataset, ReadersFindingsReachTheHistory) {
  const std::string gaps = folder.write("gaps.csv", read_file(path) + "1,,c0\n");
  const Dataset data = Dataset::open(gaps, {.on_bad_sample = OnBadSample::Skip});
  EXPECT_TRUE(has_finding(classifier().fit(data, options), data.findings().at(0).id));
}

TEST_F(OnDataset, DataThatDoesNotSuitTheModelIsRefused) {
  const Dataset data = Dataset::open(path);
  for (const int units : {2, 4}) {
    EXPECT_TRUE(throws<InputError>([&] { classifier(units).fit(data, options); },
                                   {"3 classes (c0, c1, c2)", fmt::format("{} outputs", units)}));
  }
  Model model = classifier();
  model.fit(data, options);
  const Dataset other = Dataset::open(path, {.standardize = true});
  EXPECT_TRUE(throws<InputError>([&] { model.evaluate(other); }, {"normalisation of \"a\""}));
  EXPECT_TRUE(throws<InputError>([&] { model.predict(other); }, {"Encoding of the model"}));
  EXPECT_TRUE(throws<InputError>([&] { model.fit(data, other, options); }, {"the training set"}));
  const Dataset inputs = Dataset::open_inputs(path, model.encoding());
  EXPECT_TRUE(throws<InputError>([&] { model.fit(inputs, options); }, {"without labels"}));
  EXPECT_TRUE(has_finding(model.fit(other, options), "encoding-replaced"));
}

TEST_F(OnDataset, ASplitLearnsNothingFromTheRowsThatValidate) {
  const Dataset held_out = Dataset::open(path).split(0.25).second;
  std::set<std::string> validates;
  for (std::int64_t i = 0; i < held_out.size(); ++i) validates.insert(held_out.origin(i));
  const std::vector<double> inputs = to_doubles(x);
  const auto written = [&](double added) {
    std::string text = "a,b,label\n";
    for (int row = 0; row < kRows; ++row) {
      const double a =
          inputs[std::size_t{2} * row] + (validates.contains(std::to_string(row + 1)) ? added : 0);
      text += fmt::format("{},{},c{}\n", a, row % 7 == 0 ? "" : std::to_string(a), row * 3 / kRows);
    }
    return folder.write(fmt::format("{}.csv", added), text);
  };
  double sum = 0;
  for (int row = 0; row < kRows; ++row)
    sum += validates.contains(std::to_string(row + 1)) ? 0 : inputs[std::size_t{2} * row];

  options.validation_split = 0.25;
  const DataOptions reading{.standardize = true, .on_bad_sample = OnBadSample::Fill};
  Model expected = classifier();
  expected.fit(Dataset::open(written(0), reading), options);
  const std::string shifted = written(1e9);
  const DataSplits data = Dataset::open_splits(shifted, reading, {}, path);
  Model model = classifier();
  model.fit(data.train.cache(), options);
  EXPECT_EQ(weights_of(model), weights_of(expected));
  EXPECT_NEAR(model.encoding()->columns[0].shift, sum / 750, 1e-12);

  // What was opened before the split is read by the model's numbers.
  const Logs logs = model.evaluate(Dataset::open_test(path, model.encoding()));
  EXPECT_EQ(model.evaluate(data.test.value()), logs);
  model.save(folder.path() + "/model.keras");
  EXPECT_EQ(load_model(folder.path() + "/model.keras").evaluate(data.test.value()), logs);
  options.validation_split = 0;
  EXPECT_FALSE(has_finding(model.fit(data.train, options), "encoding-replaced"));
  EXPECT_NEAR(model.encoding()->columns[0].shift, sum / 750, 1e-12);
}

TEST_F(OnDataset, ARunResumesWithTheNumbersThatItBeganWith) {
  const Dataset data = Dataset::open(path, {.standardize = true});
  options.validation_split = 0.25;
  options.resume = true;
  // A data set that is given its Encoding keeps the numbers of all rows.
  for (const Dataset& begun : {data, Dataset::open(path, {}, data.encoding())}) {
    const ScratchFolder run;
    options.run_dir = "";
    options.resume = false;
    options.epochs = 2;
    Model expected = classifier();
    expected.fit(begun, options);
    options.run_dir = run.path();
    options.resume = true;
    options.epochs = 1;
    classifier().fit(begun, options);
    options.epochs = 2;
    Model model = classifier();
    model.fit(data, options);
    EXPECT_EQ(weights_of(model), weights_of(expected));
  }
}

TEST_F(OnDataset, PredictKeepsEveryRowsPlace) {
  Model model = classifier();
  model.fit(Dataset::open(path), options);
  const std::string rows = folder.write("new.csv", "a,b\n1,2\n,\nx,4\n5\n3,4\n");
  const Dataset data =
      Dataset::open_inputs(rows, model.encoding(), {.on_bad_sample = OnBadSample::Skip});
  EXPECT_EQ(data.cache().unreadable(), (std::vector<std::int64_t>{1, 2, 3}));
  const std::vector<double> scores = to_doubles(model.predict(data));
  ASSERT_EQ(scores.size(), 15);
  EXPECT_TRUE(std::all_of(&scores[3], &scores[12], [](double p) { return std::isnan(p); }));
  EXPECT_TRUE(close(model.predict(Tensor::from<float>({1, 2, 3, 4}, {2, 2})),
                    {scores[0], scores[1], scores[2], scores[12], scores[13], scores[14]}));
}

// The file was trained on this table, with --standardize --vocabulary-size 4:
//     size,colour,text,label
//     1,red,good good film,yes
//     5,blue,good film dull,no
TEST(EncodingFile, Version1StillReadsRawRowsAfterItIsSavedAgain) {
  const ScratchFolder folder;
  const std::string again = folder.path() + "/again.keras";
  load_model("tests/data_pipeline/files/encoding_version_1.keras").save(again);
  const Model model = load_model(again);
  EXPECT_EQ(model.class_names(), (Words{"no", "yes"}));
  const std::string rows = folder.write("rows.csv", "text,colour,size\nFine film,red,7\n");
  const Tensor x = Dataset::open_inputs(rows, model.encoding()).batches().next().value().x;
  EXPECT_TRUE(
      close(x, {(7.0 - 3) / 2, /* blue, red */ 0, 1, /* pad, other, good, film */ 0, 1, 0, 1}));
}

TEST(EncodingFile, ImagesKeepThePixelRulesOfTheirVersion) {
  Encoding encoding{.columns = {{"image", ColumnEncoding::Kind::Image}}, .image = {2, 3, 1}};
  encoding.pixels.bits = 12;
  EXPECT_EQ(parse_encoding(encoding_json(encoding), "e.json").pixels, (PixelRules{.bits = 12}));
  const std::string first =
      R"({"version": 1, "label": "", "classes": [], "columns": [{"name": "image", "kind": "image", )"
      R"("width": 1, "mean": 0.0, "shift": 0.0, "scale": 1.0, "values": []}], )"
      R"("image": {"height": 2, "width": 3, "channels": 1}})";
  EXPECT_TRUE(parse_encoding(first, "e.json").pixels.truncates);
  EXPECT_EQ(encoding_json(parse_encoding(first, "e.json")), first);
}

TEST(EncodingFile, KeepsEveryBitAndRefusesWhatIsMalformedOrAbsurd) {
  using Kind = ColumnEncoding::Kind;
  const Encoding encoding{.columns = {{"größe \"m\"", Kind::Number, 2, 0.1, 1e-300, 1 / 3.0},
                                      {.name = "t", .kind = Kind::Text, .values = {"año", "\n"}}},
                          .text = {TextForm::MultiHot, 50, 7}};
  const std::string text = encoding_json(encoding);
  const Encoding read = parse_encoding(text, "e.json");
  EXPECT_EQ(read.columns[0].name, encoding.columns[0].name);
  EXPECT_EQ(read.columns[0].scale, 1 / 3.0);
  EXPECT_EQ(read.columns[0].shift, 1e-300);
  EXPECT_EQ(read.columns[1].values, encoding.columns[1].values);

  const auto refused = [&](const std::string& from, const std::string& to, const Words& words) {
    std::string changed = text;
    changed.replace(changed.find(from), from.size(), to);
    return throws<InputError>([&] { parse_encoding(changed, "e.json"); }, words);
  };
  EXPECT_TRUE(refused("\"version\": 1", "\"version\": 4", {"e.json", "versions 1 to 3, got 4"}));
  EXPECT_TRUE(refused("size\": 50", "size\": 5000000000000", {"text.vocabulary_size"}));
  EXPECT_TRUE(refused("size\": 50", "size\": 3", {"columns[1].values", "do not fit"}));
  EXPECT_TRUE(refused("\"width\": 2", "\"width\": 268435456", {"more than 268435456 values"}));
  EXPECT_TRUE(refused("\"number\"", "\"code\"", {"columns[0].kind"}));
  EXPECT_TRUE(refused("\"number\"", "\"image\"", {"the key \"image\""}));
}

}  // namespace
}  // namespace surefit::testing
