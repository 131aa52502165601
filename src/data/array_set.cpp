#include "data/array_set.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <optional>
#include <vector>

#include "io/array.h"
#include "io/zip.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr std::string_view kLayouts =
    "a folder of IDX files named as MNIST's are (train-images-idx3-ubyte and "
    "train-labels-idx1-ubyte, gzipped or not), or an .npz file or a folder that holds x_train.npy "
    "and y_train.npy";

std::optional<std::pair<Split, Part>> role_of(const Words& words) {
  const auto has = [&](const char* word) {
    return std::find(words.begin(), words.end(), word) != words.end();
  };
  // Hidden files, such as the "._" twins that macOS leaves, start with an empty word.
  if (words.size() < 3 || words[0].empty()) return std::nullopt;
  if (has("train") == (has("test") || has("t10k"))) return std::nullopt;
  const Split split = has("train") ? Split::Train : Split::Test;

  if (words.size() == 3 && words.back() == "npy" && has("x") != has("y")) {
    return {{split, has("x") ? Part::Inputs : Part::Labels}};
  }
  // "idx3" ends the name, or comes just before the element type.
  const Words types{"ubyte", "byte", "short", "int", "float", "double"};
  const bool typed = std::find(types.begin(), types.end(), words.back()) != types.end();
  if (words[words.size() - (typed ? 2 : 1)].starts_with("idx") && has("images") != has("labels")) {
    return {{split, has("images") ? Part::Inputs : Part::Labels}};
  }
  return std::nullopt;
}

[[noreturn]] void refuse_single_file(const std::string& path) {
  const auto stream = open_file(path);
  try {
    read_array_header(*stream);
  } catch (const InputError&) {
    fail("{}: at byte 0: not a data format that Surefit reads; expected {}", path, kLayouts);
  }
  fail("{}: this is a single array, but labels are needed beside the inputs; give {}", path,
       kLayouts);
}

}  // namespace

std::vector<std::string> name_words(const std::string& name) {
  Words words(1);
  for (const unsigned char letter : name) {
    if (std::ispunct(letter) == 0 && letter != ' ') {
      words.back() += static_cast<char>(std::tolower(letter));
    } else {
      words.emplace_back();
    }
  }
  if (words.back() == "gz") words.pop_back();
  return words;
}

std::vector<std::string> folder_entries(const std::string& path) {
  std::vector<std::string> names;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      std::error_code unreadable;  // Reported when the entry is opened, if it matters.
      names.push_back(entry.path().filename().string() +
                      (entry.is_directory(unreadable) ? "/" : ""));
    }
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot be listed: {}", path, error.code().message());
  }
  return names;
}

std::string describe_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 8;
  if (names.empty()) return "nothing";
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    text += (i == 0 ? "" : ", ") + printable(names[i]);
  }
  if (names.size() > kMostShown) text += fmt::format(" and {} more", names.size() - kMostShown);
  return text;
}

bool ArraySet::names_any(const std::string& folder) {
  return std::ranges::any_of(folder_entries(folder), [](const std::string& name) {
    return !name.ends_with('/') && role_of(name_words(name));
  });
}

void ArraySet::require_training_set() const {
  if (has(Split::Train)) return;
  fail("{}: holds only a test set; expected x_train.npy or train-images-idx3-ubyte too", path_);
}

ArraySet::ArraySet(std::string path, bool labelled)
    : path_(std::move(path)), zipped_(is_zip(path_)) {
  std::error_code error;
  if (!zipped_ && !fs::is_directory(path_, error)) refuse_single_file(path_);
  std::vector<std::string> names = zipped_ ? zip_members(path_) : folder_entries(path_);
  std::sort(names.begin(), names.end());
  // A plain file is quicker to read than its gzipped twin, so it is met first.
  std::stable_partition(names.begin(), names.end(),
                        [](const std::string& name) { return !name.ends_with(".gz"); });
  for (const std::string& name : names) add(name);
  if (entries_.empty())
    fail("{}: expected {}, but it holds {}", path_, kLayouts, describe_names(names));
  require_pairs(labelled);
}

void ArraySet::add(const std::string& name) {
  if (name.find('/') != std::string::npos) return;
  const Words words = name_words(name);
  const auto role = role_of(words);
  if (!role) return;
  const auto [entry, added] = entries_.emplace(*role, name);
  // IDX files with the same words are one download, unpacked in different ways. An x_train.npy
  // and an X_train.npy were saved separately, and may well differ.
  if (!added && (words != name_words(entry->second) || words.back() == "npy")) {
    fail("{}: cannot choose between {} and {}; keep each data set in a folder of its own", path_,
         printable(entry->second), printable(name));
  }
}

void ArraySet::require_pairs(bool labelled) const {
  for (const auto& [role, name] : entries_) {
    const auto [split, part] = role;
    const bool inputs = part == Part::Inputs;
    if (inputs && !labelled) continue;
    if (entries_.contains({split, inputs ? Part::Labels : Part::Inputs})) continue;
    const bool train = split == Split::Train;
    const std::string expected =
        name_words(name).back() == "npy"
            ? fmt::format("{}_{}.npy", inputs ? "y" : "x", train ? "train" : "test")
            : fmt::format("{}-{}-ubyte", train ? "train" : "t10k",
                          inputs ? "labels-idx1" : "images-idx3");
    fail("{}: {} has no {}; expected {} beside it", path_, printable(name),
         inputs ? "labels" : "inputs", expected);
  }
}

std::unique_ptr<InputStream> ArraySet::open(Split split, Part part) const {
  const std::string& entry = name(split, part);
  return zipped_ ? open_zip_member(path_, entry) : open_file(fs::path(path_) / entry);
}

}  // namespace surefit
