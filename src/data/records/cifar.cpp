#include "data/records/cifar.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "data/fallible_reader.h"
#include "data/image/common_shape.h"
#include "io/random_access_file.h"
#include "io/stream.h"
#include "io/text.h"

// A record is a label byte (in CIFAR-100 a coarse and a fine one), and then the red, green and blue
// planes.

namespace surefit {
namespace {

namespace fs = std::filesystem;

constexpr ImageShape kStoredShape{32, 32, 3};
constexpr std::size_t kPlaneBytes = 1024, kImageBytes = 3 * kPlaneBytes, kBatches = 5;

struct CifarLabels {
  const char* name;
  std::size_t bytes, position, classes;
  const char* names_file;
};
constexpr CifarLabels kTen{"label", 1, 0, 10, "batches.meta.txt"};
constexpr CifarLabels kCoarse{"coarse", 2, 0, 20, "coarse_label_names.txt"};
constexpr CifarLabels kFine{"fine", 2, 1, 100, "fine_label_names.txt"};

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool is_of_ten(const fs::path& file) {
  const std::string name = file.filename();
  return name == "test_batch.bin" || (name.starts_with("data_batch_") && name.ends_with(".bin"));
}

// Much else is called train.bin.
bool is_of_hundred(const fs::path& file) {
  if (file.filename() != "train.bin" && file.filename() != "test.bin") return false;
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  return !error && ((size > 0 && size % (kFine.bytes + kImageBytes) == 0) ||
                    is_file(file.parent_path() / kFine.names_file));
}

std::vector<fs::path> training_files(const fs::path& folder) {
  std::vector<fs::path> files;
  for (std::size_t batch = 1; batch <= kBatches; ++batch) {
    fs::path file = folder / fmt::format("data_batch_{}.bin", batch);
    if (is_file(file)) files.push_back(std::move(file));
  }
  if (files.empty() && is_of_hundred(folder / "train.bin")) files.push_back(folder / "train.bin");
  return files;
}

fs::path test_file(const fs::path& folder) {
  if (is_file(folder / "test_batch.bin")) return folder / "test_batch.bin";
  return is_of_hundred(folder / "test.bin") ? folder / "test.bin" : fs::path();
}

std::vector<fs::path> files_to_read(const std::string& path, std::vector<Finding>& findings) {
  if (is_file(path)) return {path};
  std::vector<fs::path> files = training_files(path);
  if (files.empty()) {
    if (test_file(path).empty()) fail("{}: expected CIFAR's data_batch_1.bin or train.bin", path);
    return {test_file(path)};
  }
  if (is_of_ten(files[0]) && files.size() < kBatches) {
    findings.push_back({"files-missing", Severity::Warning,
                        fmt::format("{}: holds {} of CIFAR-10's {} training batches", path,
                                    files.size(), kBatches),
                        "Unpack the archive again."});
  }
  return files;
}

const CifarLabels& labels_named(const std::string& name) {
  return name == "coarse" || name == "coarse_label" ? kCoarse : kFine;
}

const CifarLabels& labels_to_read(const ReadRequest& request, const fs::path& file) {
  const std::string& given = request.options.label;
  if (is_of_ten(file)) {
    if (given.empty() || given == kTen.name) return kTen;
    fail(R"({}: CIFAR-10 has only one label, and no "{}"; leave out --label)", request.path, given);
  }
  if (!given.empty() && &labels_named(given) == &kFine && given != "fine" &&
      given != "fine_label") {
    fail(R"({}: CIFAR-100's labels are "fine" or "coarse", not "{}")", request.path, given);
  }
  const CifarLabels& labels = labels_named(request.encoding ? request.encoding->label : given);
  if (given.empty() || &labels == &labels_named(given)) return labels;
  fail(
      R"({}: --label is "{}", but the model learnt the {} labels; leave it out, or train with --relearn)",
      request.path, given, labels.name);
}

std::vector<std::string> numbered_classes(std::size_t count) {
  std::vector<std::string> names(count);
  for (std::size_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

std::vector<std::string> class_names(const fs::path& folder, const CifarLabels& labels) {
  const fs::path path = folder / labels.names_file;
  if (!is_file(path)) return numbered_classes(labels.classes);
  std::vector<std::string> names;
  std::istringstream lines(read_text(path, 64 << 10));
  for (std::string line; std::getline(lines >> std::ws, line);) {
    names.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  if (names.size() != labels.classes) {
    fail("{}: expected the names of {} classes, got {}", path.string(), labels.classes,
         names.size());
  }
  return names;
}

// The training set's number for each of `names`, or -1. Without names on one side, order decides.
std::vector<std::int32_t> class_numbers(const std::vector<std::string>& names,
                                        const std::vector<std::string>& trained) {
  const std::vector<std::string> numbered = numbered_classes(names.size());
  const bool by_order =
      names.size() == trained.size() && (names == numbered || trained == numbered);
  std::vector<std::int32_t> numbers(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto found = std::find(trained.begin(), trained.end(), names[i]);
    numbers[i] = by_order                 ? static_cast<int>(i)
                 : found == trained.end() ? -1
                                          : static_cast<int>(found - trained.begin());
  }
  return numbers;
}

class CifarReader final : public FallibleReader {
 public:
  CifarReader(const ReadRequest& request, std::vector<Finding>& findings)
      : labelled_(request.labelled) {
    const std::vector<fs::path> paths = files_to_read(request.path, findings);
    labels_ = labels_to_read(request, paths[0]);
    for (const fs::path& path : paths) add_file(path);
    names_ = class_names(paths[0].parent_path(), labels_);
    numbers_ = class_numbers(names_, request.encoding ? request.encoding->classes : names_);
    shape_ = common_shape(
        request, size(), [](std::int64_t) { return ImageHeader{kStoredShape}; }, findings);
  }

  Encoding encoding() const { return image_encoding(shape_, names_, labels_.name); }
  std::int64_t size() const override { return firsts_.back(); }
  std::vector<TensorType> types() const override { return image_types(shape_, labelled_); }

  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    const auto [file, record] = locate(sample);
    std::array<std::uint8_t, kFine.bytes + kImageBytes> bytes;
    file.read(record * record_bytes(), bytes.data(), record_bytes());
    std::array<std::uint8_t, kImageBytes> pixels;
    for (std::size_t i = 0; i < kPlaneBytes; ++i) {
#pragma GCC unroll 3
      for (std::size_t c = 0; c < 3; ++c)
        pixels[3 * i + c] = bytes[labels_.bytes + c * kPlaneBytes + i];
    }
    fit_image(pixels.data(), kStoredShape, shape_, reinterpret_cast<std::uint8_t*>(arrays[0]));
    if (!labelled_) return;

    const std::size_t label = bytes[labels_.position];
    if (label >= labels_.classes) {
      fail("{}: record {}: expected a label below {}, got {}", file.path(), record + 1,
           labels_.classes, label);
    }
    if (numbers_[label] < 0) {
      fail("{}: record {}: the training set has no class \"{}\"", file.path(), record + 1,
           printable(names_[label]));
    }
    std::memcpy(arrays[1], &numbers_[label], sizeof(std::int32_t));
  }

  // Only a label can be wrong, and that is never filled.
  bool read_filled(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    read(sample, arrays);
    return true;
  }

  std::string origin(std::int64_t sample) const override {
    const auto [file, record] = locate(sample);
    return fmt::format("{}:{}", fs::path(file.path()).filename().string(), record + 1);
  }

 private:
  std::size_t record_bytes() const { return labels_.bytes + kImageBytes; }

  void add_file(const fs::path& path) {
    const std::uint64_t bytes = files_.emplace_back(path).size();
    if (bytes == 0 || bytes % record_bytes() != 0) {
      fail(
          "{}: expected whole records of {} bytes, got {} bytes; the file is cut short or is not "
          "CIFAR's",
          path.string(), record_bytes(), bytes);
    }
    firsts_.push_back(firsts_.back() + static_cast<std::int64_t>(bytes / record_bytes()));
  }

  std::pair<const RandomAccessFile&, std::int64_t> locate(std::int64_t sample) const {
    const auto first = std::upper_bound(firsts_.begin(), firsts_.end(), sample) - 1;
    return {files_[first - firsts_.begin()], sample - *first};
  }

  bool labelled_;
  CifarLabels labels_{};
  std::vector<RandomAccessFile> files_;
  Ints firsts_{0};  // Each file's first sample, and then their number.
  std::vector<std::string> names_;
  std::vector<std::int32_t> numbers_;
  ImageShape shape_;
};

}  // namespace

bool is_cifar(const std::string& path) {
  if (is_file(path)) return is_of_ten(path) || is_of_hundred(path);
  return !training_files(path).empty() || !test_file(path).empty();
}

std::string cifar_test_file(const std::string& folder) {
  return training_files(folder).empty() ? "" : test_file(folder).string();
}

OpenedReader open_cifar(const ReadRequest& request) {
  require_image_encoding(request);
  return open_fallible<CifarReader>(request);
}

}  // namespace surefit
