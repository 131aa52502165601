#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "data/image/image_folder.h"
#include "data/records/array_rows.h"
#include "data/records/cifar.h"
#include "data/records/tfrecords.h"
#include "images/reading.h"
#include "io/bytes.h"
#include "io/tfrecord/example.h"
#include "io/tfrecord/framing.h"
#include "surefit/data.h"

namespace surefit::testing {
namespace {

using namespace std::string_literals;
using Floats = std::vector<float>;

OpenedReader records(const std::string& name, const DataOptions& options = {}) {
  return open_tfrecords({"tests/images/files/" + name, options});
}

TEST(TfRecord, ChecksumsAreCastagnolis) {
  // RFC 3720 gives the CRC-32C of 32 zeros. TFRecord rotates it and adds a constant.
  const std::string zeros = frame_record(std::string(32, '\0'));
  EXPECT_EQ(load_number<std::uint32_t>(&zeros[kRecordHeaderBytes + 32]),
            std::rotr(0x8a9136aaU, 15) + 0xa282ead8);
  const std::string file = fixture("table.tfrecord");
  const std::string first = file.substr(0, record_size(file, file.size()));
  EXPECT_EQ(frame_record(record_data(first)), first);
}

TEST(TfRecord, ReadsNumbersAndCategories) {
  for (const char* name : {"table.tfrecord", "table.tfrecord.gz"}) {
    const OpenedReader opened = records(name);
    EXPECT_TRUE(is_tfrecords("tests/images/files/"s + name));
    // By name: colour (blue, red), count, price, x.
    EXPECT_EQ(read_all<float>(opened, 0), (Floats{0, 1, -3, 1.5, 0.5, -1, 1, 0, 0x1p33, 2, 1.5, 2,
                                                  0, 1, 300, -4.25, 2.5, 6.5}));
    EXPECT_EQ(opened.encoding->classes, (Names{"2", "10"}));
    EXPECT_EQ(read_all<std::int32_t>(opened, 1), (Labels{1, 0, 1}));
  }
  EXPECT_FALSE(is_tfrecords("tests/images/files/rgb.png"));
}

TEST(TfRecord, FollowsTheOptions) {
  const OpenedReader opened = records("table.tfrecord", {.label = "price",
                                                         .ignored_columns = {"colour", "count"},
                                                         .categorical_columns = {"label"},
                                                         .standardize = true});
  EXPECT_EQ(types_of(opened), "float32[4] float32[]");
  EXPECT_EQ(read_all<float>(opened, 1), (Floats{1.5, 2, -4.25}));
  const double deviation = std::sqrt(32.0 / 6);  // About the mean, 2.
  const Floats inputs = read_all<float>(opened, 0);
  EXPECT_EQ(Floats(inputs.begin(), inputs.begin() + 2), (Floats{0, 1}));
  EXPECT_FLOAT_EQ(inputs[3], -3 / deviation);
  EXPECT_TRUE(throws<InputError>([] { records("table.tfrecord", {.label = "y"}); },
                                 {"no feature \"y\"", "colour, count"}));
}

TEST(TfRecord, RecordsToPredictKeepTheirPlacesAndNameUnseenCategories) {
  const auto encoding = std::make_shared<Encoding>(*records("table.tfrecord").encoding);
  encoding->columns[0].values[0] = "green";
  const ScratchFolder folder;
  std::string bytes = fixture("table.tfrecord");
  bytes[kRecordHeaderBytes] ^= 1;
  for (const OnBadSample policy : {OnBadSample::Skip, OnBadSample::Fill}) {
    const OpenedReader opened = open_tfrecords(
        {folder.write("a.tfrecord", bytes), {.on_bad_sample = policy}, encoding, false});
    EXPECT_EQ(origins(opened), (Names{"a.tfrecord:1", "a.tfrecord:2", "a.tfrecord:3"}));
    EXPECT_FALSE(opened.reader->is_readable(0));
    EXPECT_TRUE(opened.reader->is_readable(1));
    EXPECT_TRUE(reports(opened, "samples-unreadable", {"1 of 3", "record 1"}));
    EXPECT_TRUE(reports(opened, "unseen-categories", {"a.tfrecord:2", "blue"}));
  }
}

TEST(TfRecord, MissingValuesFailOrAreSkippedOrFilled) {
  const OpenedReader strict = records("gaps.tfrecord");
  EXPECT_TRUE(
      throws<InputError>([&] { read_sample(strict, 1); }, {"gaps.tfrecord: record 2", "missing"}));
  EXPECT_TRUE(throws<InputError>([&] { read_sample(strict, 2); }, {"record 3", "nan"}));
  const OpenedReader skipped = records("gaps.tfrecord", {.on_bad_sample = OnBadSample::Skip});
  EXPECT_EQ(origins(skipped), (Names{"gaps.tfrecord:1", "gaps.tfrecord:4"}));
  const OpenedReader filled = records("gaps.tfrecord", {.on_bad_sample = OnBadSample::Fill});
  EXPECT_EQ(read_all<float>(filled, 0), (Floats{1, 2, 3, 3, 3, 6, 3, 3}));
  EXPECT_TRUE(reports(filled, "samples-filled", {"2 of 4"}));
}

TEST(TfRecord, ReadsEncodedAndRawImages) {
  const OpenedReader encoded = records("images.tfrecord");
  const OpenedReader file =
      open_image_folder({.path = "tests/images/files/rgb.png", .labelled = false});
  EXPECT_EQ(types_of(encoded), "uint8[6, 9, 3] int32[]");
  EXPECT_EQ(read_sample(encoded, 1)[0], read_sample(file, 0)[0]);
  EXPECT_TRUE(reports(encoded, "features-unused", {"without id"}));

  const OpenedReader raw = records("raw.tfrecord");
  std::string pixels(18, 0);
  std::iota(pixels.begin(), pixels.end(), 1);
  EXPECT_EQ(types_of(raw), "uint8[2, 3, 3] int32[]");
  EXPECT_EQ(read_sample(raw, 1)[0], pixels);
  EXPECT_EQ(read_sample(records("raw.tfrecord", {.image = {1, 1, 1}}), 0)[0].size(), 1);
}

TEST(TfRecord, ReadsUnpackedListsAndTheLastOfOneName) {
  const auto field = [](char number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  const auto entry = [&](const std::string& name, char kind, const std::string& list) {
    return field(1, field(1, name) + field(2, field(kind, list)));
  };
  const std::string floats = "\x0d" + bytes_of<float>({1.5}) + field(1, bytes_of<float>({2, 3}));
  const std::string bytes = field(1, entry("n", 3, "\x08\x09") + entry("f", 2, floats) +
                                         entry("n", 3, "\x08\x01\x08\xac\x02")) +
                            "\x78\x01";
  const Example example(bytes);
  EXPECT_EQ(example.find("f")->floats, (Floats{1.5, 2, 3}));
  EXPECT_EQ(example.find("n")->integers, (Ints{1, 300}));
  EXPECT_TRUE(
      throws<InputError>([&] { Example(bytes.substr(0, 9)).features(); }, {"past the end"}));
  EXPECT_TRUE(throws<InputError>([] { Example("\x08\x01").features(); }, {"wrong type"}));
  EXPECT_TRUE(throws<InputError>([] { Example("\x0b").features(); }, {"not a protocol buffer"}));
}

TEST(TfRecord, EveryChangedByteAndEveryCutIsCaught) {
  const ScratchFolder folder;
  const std::string whole = fixture("raw.tfrecord");
  for (std::size_t place = 1; place < whole.size(); ++place) {
    std::string bytes = whole;
    bytes[place] ^= 0x10;
    const std::string name = std::to_string(place);
    ASSERT_TRUE(
        throws<InputError>([&] { open_tfrecords({folder.write(name, bytes)}); }, {"checksum"}));
    if (place == whole.size() / 2) continue;  // Between the records.
    const std::string cut = folder.write("cut" + name, whole.substr(0, place));
    ASSERT_TRUE(throws<InputError>([&] { open_tfrecords({cut}); }, {"cut short"}));
  }
  const OpenedReader rest = open_tfrecords({folder.write("cut", whole.substr(0, whole.size() - 1)),
                                            {.on_bad_sample = OnBadSample::Skip}});
  EXPECT_EQ(rest.reader->size(), 1);
  EXPECT_TRUE(reports(rest, "records-lost", {"record 2"}));
}

TEST(TfRecord, KeepsAFoldersSetsApart) {
  const ScratchFolder folder;
  for (int shard = 100; shard < 170; ++shard) {
    folder.write("a-train.tfrecord-" + std::to_string(shard) + "-of-00072",
                 fixture(shard % 3 == 0 ? "table.tfrecord.gz" : "table.tfrecord"));
  }
  folder.write("a-train.tfrecord-099-of-00072", "");
  folder.write("a-test.tfrecord", fixture("table.tfrecord"));
  folder.write("dataset_info.json", "{}");
  EXPECT_TRUE(is_tfrecords(folder.path()));
  EXPECT_TRUE(has_shard_set(folder.path(), ShardSet::Test));
  EXPECT_FALSE(has_shard_set(folder.path(), ShardSet::Validation));
  const OpenedReader train = open_tfrecords({folder.path()});
  const OpenedReader test = open_tfrecords({folder.path(), {}, train.encoding}, ShardSet::Test);
  ASSERT_EQ(train.reader->size(), 210);
  for (int i = 0; i < 210; ++i) ASSERT_EQ(read_sample(train, i), read_sample(test, i % 3));
  EXPECT_TRUE(reports(train, "stray-files", {"dataset_info.json"}));
  EXPECT_TRUE(reports(train, "files-missing", {"71 of the 72"}));
}

// The red plane counts up, and the others are flat.
std::string cifar_record(const std::string& labels) {
  std::string red(1024, 0);
  std::iota(red.begin(), red.end(), 0);
  return labels + red + std::string(1024, 'g') + std::string(1024, 'b');
}

TEST(Cifar, ReadsTenClasses) {
  const ScratchFolder folder;
  folder.write("data_batch_1.bin", cifar_record("\3") + cifar_record("\0"s));
  folder.write("data_batch_2.bin", cifar_record("\11"));
  folder.write("batches.meta.txt", "j\r\ni\nh\ng\nf\ne\nd\nc\nb\na\n\n");
  const std::string test = folder.write("test_batch.bin", cifar_record("\1") + cifar_record("\12"));
  EXPECT_TRUE(is_cifar(folder.path()));
  EXPECT_EQ(cifar_test_file(folder.path()), test);
  const OpenedReader train = open_cifar({folder.path()});
  EXPECT_EQ(types_of(train), "uint8[32, 32, 3] int32[]");
  EXPECT_EQ(read_all<std::int32_t>(train, 1), (Labels{3, 0, 9}));
  EXPECT_EQ(read_sample(train, 2)[0].substr(std::size_t{3} * 65, 6), "AgbBgb");
  EXPECT_EQ(train.encoding->classes[0], "j");
  EXPECT_TRUE(reports(train, "files-missing", {"2 of"}));

  auto sorted = std::make_shared<Encoding>(*train.encoding);
  std::sort(sorted->classes.begin(), sorted->classes.end());
  const OpenedReader other = open_cifar({test, {}, sorted});
  EXPECT_EQ(read_sample(other, 0)[1], bytes_of<std::int32_t>({8}));
  EXPECT_TRUE(
      throws<InputError>([&] { read_sample(other, 1); }, {"test_batch.bin: record 2", "got 10"}));
  folder.write("data_batch_3.bin", cifar_record(""));
  EXPECT_TRUE(
      throws<InputError>([&] { open_cifar({folder.path()}); }, {"data_batch_3.bin", "cut short"}));
}

TEST(Cifar, ReadsAHundredClasses) {
  const ScratchFolder folder;
  folder.write("train.bin", "token ids");
  EXPECT_FALSE(is_cifar(folder.path()));
  folder.write("train.bin", cifar_record("\x13\x63"));
  EXPECT_EQ(read_all<std::int32_t>(open_cifar({folder.path()}), 1), Labels{99});
  const OpenedReader coarse = open_cifar({folder.path(), {.label = "coarse", .image = {1, 1}}});
  EXPECT_EQ(read_all<std::int32_t>(coarse, 1), Labels{19});
  EXPECT_EQ(read_sample(coarse, 0)[0].substr(1), "gb");
}

TEST(ArrayRows, ServesEveryLayout) {
  const ScratchFolder folder;
  Labels counting(24);
  std::iota(counting.begin(), counting.end(), 0);
  const std::string plain = npy_file("<i4", {4, 2, 3}, bytes_of(counting));
  const std::string labels =
      folder.write("y.npy", npy_file("<f8", {4}, bytes_of<double>({1, 2, 3, 4})));
  for (const std::string& bytes : {plain, gzipped(plain), fixture("columns.npy")}) {
    const OpenedReader opened = open_npy({folder.write("x.npy", bytes)}, labels);
    EXPECT_EQ(types_of(opened), "int32[2, 3] float32[]");
    EXPECT_EQ(read_all<std::int32_t>(opened, 0), counting);
    EXPECT_EQ(read_all<float>(opened, 1), (Floats{1, 2, 3, 4}));
  }
  const auto open = [&](const std::string& bytes) {
    open_npy({folder.write("x.npy", bytes)}, labels);
  };
  EXPECT_TRUE(throws<InputError>([&] { open(plain.substr(0, plain.size() - 1)); }, {"cut short"}));
  EXPECT_TRUE(throws<InputError>([&] { open(plain + "x"); }, {"97 follow"}));
  EXPECT_TRUE(throws<InputError>([&] { open(npy_file("|u1", {2}, "ab")); }, {"a label for each"}));
}

TEST(ArrayRows, GathersColumnsInSeveralBlocks) {
  const ScratchFolder folder;
  constexpr std::int64_t kRows = 2'200'000;
  std::string elements(8 * kRows, 0);
  elements.replace(4 * (kRows - 1), 4, bytes_of<std::int32_t>({5}));
  elements.replace(4 * (2 * kRows - 1), 4, bytes_of<std::int32_t>({7}));
  const std::string path = folder.write("x.npy", npy_file("<i4", {kRows, 2}, elements, true));
  EXPECT_EQ(read_sample(open_npy({.path = path, .labelled = false}), kRows - 1)[0],
            bytes_of<std::int32_t>({5, 7}));
}

TEST(ArrayRows, CuttingAFileShortLeavesLoadedRowsAndFailsStreamedOnes) {
  const ScratchFolder folder;
  Floats values(1 << 19);
  std::iota(values.begin(), values.end(), 0.0F);
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (512, 1024)}";
  header.resize(117, ' ');  // As NumPy does, so that the elements are aligned.
  const std::string bytes = npy_file(header, bytes_of(values));
  const std::string path = folder.write("large.npy", bytes);
  const Tensor array = load_array(path);
  const OpenedReader rows = open_npy({.path = path, .labelled = false});
  std::filesystem::resize_file(path, bytes.size() - 5000);
  EXPECT_TRUE(throws<InputError>([&] { load_array(path); }, {"cut short"}));
  EXPECT_TRUE(throws<InputError>([&] { read_sample(rows, 0); }, {"large.npy", "cut short"}));
  EXPECT_EQ(array.to_vector<float>(), values);
  EXPECT_EQ(rows.reader->origin(0), "1");
}

}  // namespace
}  // namespace surefit::testing
