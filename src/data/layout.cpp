#include "data/layout.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "data/array_set.h"
#include "data/class_folders.h"
#include "data/image/image_folder.h"
#include "data/records/cifar.h"
#include "data/records/tfrecords.h"
#include "data/table/image_list.h"
#include "data/table/open.h"
#include "data/table_formats.h"
#include "data/text/open.h"
#include "io/zip.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;
using Sets = std::map<Role, Located>;
using Words = std::vector<std::string>;

constexpr const char* kFormats =
    "a folder of images or .txt files for each class, a CSV, TSV, .xlsx or JSON Lines file, "
    "TFRecord files, CIFAR's "
    ".bin files, or arrays: an .npz file, or a folder of IDX files named as MNIST's are or of "
    "x_train.npy and y_train.npy";

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::optional<Role> role_of(std::string_view word) {
  if (is_one_of(word, {"train", "training"})) return Role::Train;
  if (is_one_of(word, {"val", "valid", "validation", "dev"})) return Role::Validation;
  if (is_one_of(word, {"test", "testing"})) return Role::Test;
  return std::nullopt;
}

/// A name such as "iris_train.csv", as its role and its other words.
struct Named {
  std::optional<Role> role;
  Words rest;

  explicit Named(const std::string& name) : rest(name_words(name)) {
    const auto has_role = [](const std::string& word) { return role_of(word).has_value(); };
    if (std::ranges::count_if(rest, has_role) != 1) return;
    const auto word = std::ranges::find_if(rest, has_role);
    role = role_of(*word);
    rest.erase(word);
  }
};

struct Listing {
  Words folders;
  Words files;

  explicit Listing(const std::string& path) {
    for (std::string& name : folder_entries(path)) {
      const bool is_folder = name.ends_with('/');
      if (is_folder) name.pop_back();
      if (!is_stray_name(name)) (is_folder ? folders : files).push_back(std::move(name));
    }
    std::ranges::sort(folders);
    std::ranges::sort(files);
  }
};

bool is_table_name(const std::string& name) {
  return is_one_of(name_words(name).back(), {"csv", "tsv", "tab"});
}

bool is_other_table_name(const std::string& name) {
  return is_one_of(name_words(name).back(),
                   {"xlsx", "xlsm", "xls", "jsonl", "ndjson", "parquet"}) &&
         !name.starts_with("~$");  // Excel's lock on a file that is open.
}

std::string start_of(const std::string& path) {
  std::string start(512, '\0');
  start.resize(open_file(path)->read_up_to(start.data(), start.size()));
  return start;
}

Located shards(const std::string& path, ShardSet set) {
  return {path, Format::TfRecord,
          [set](const ReadRequest& request) { return open_tfrecords(request, set); }};
}

OpenedReader open_texts(const ReadRequest& request) {
  return open_text_folder(request.without_auto());
}

/// A .txt file is one text to a model that was trained on a folder of them, and else a table.
/// Whoever says how a table is written has one.
OpenedReader open_text_file(const ReadRequest& request) {
  const auto& known = request.encoding;
  const TableOptions& table = request.options.table;
  const bool is_table = table.delimiter != 0 || table.decimal != 0 || table.header.has_value() ||
                        table.skip_lines != 0 || !table.quotes;
  const bool one_text = !is_table && !request.labelled && extension_of(request.path) == "txt" &&
                        known && known->columns.size() == 1 &&
                        known->columns[0].kind == ColumnEncoding::Kind::Text;
  return one_text ? open_texts(request) : open_any_table(request);
}

Located locate_file(const std::string& path) {
  if (std::error_code error;
      !fs::is_regular_file(path, error) || is_table_name(path) || is_other_table(path)) {
    return {path, Format::Table, open_any_table};
  }
  if (is_cifar(path)) return {path, Format::Cifar, open_cifar};
  if (is_tfrecords(path)) return shards(path, ShardSet::Train);
  if (is_image_folder(path)) return {path, Format::ImageFolder, open_image_folder};
  const std::string start = start_of(path);
  const bool is_utf16 = start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
  if (!is_utf16 && (start.empty() || start.find('\0') != std::string::npos)) {
    fail("{}: at byte 0: not a data format that Surefit reads; expected {}", path, kFormats);
  }
  return {path, Format::Table, open_text_file};
}

void add(Sets& sets, Role role, const Located& set, const std::string& folder) {
  const auto [other, added] = sets.emplace(role, set);
  if (added) return;
  fail("{}: cannot choose between {} and {}; name the one to read, or move the other", folder,
       other->second.path, set.path);
}

/// Tables with a role in their names, or else the only table. CSV files come before the others.
Sets tables_in(const fs::path& folder, const Words& files) {
  Words tables;
  std::ranges::copy_if(files, std::back_inserter(tables), is_table_name);
  if (tables.empty() && std::ranges::count(files, "txt", extension_of) <= 1)
    std::ranges::copy_if(files, std::back_inserter(tables), is_other_table_name);
  Sets sets;
  for (const std::string& name : tables) {
    const auto role =
        tables.size() == 1 ? Named(name).role.value_or(Role::Train) : Named(name).role;
    if (role) add(sets, *role, {folder / name, Format::Table, open_any_table}, folder);
  }
  return sets;
}

/// Empty if the folder holds no format.
Sets formats_in(const std::string& path) {
  if (is_cifar(path)) {
    Sets sets{{Role::Train, {path, Format::Cifar, open_cifar}}};
    if (const auto test = cifar_test_file(path); !test.empty())
      sets[Role::Test] = {test, Format::Cifar, open_cifar};
    return sets;
  }
  if (is_tfrecords(path)) {
    Sets sets;
    for (const auto& [role, set] : {std::pair(Role::Train, ShardSet::Train),
                                    std::pair(Role::Validation, ShardSet::Validation),
                                    std::pair(Role::Test, ShardSet::Test)}) {
      if (has_shard_set(path, set)) sets[role] = shards(path, set);
    }
    return sets.empty() ? Sets{{Role::Train, shards(path, ShardSet::Train)}} : sets;
  }
  if (is_image_folder(path)) return {{Role::Train, {path, Format::ImageFolder, open_image_folder}}};
  const Words files = some_files(path);
  const auto texts = std::ranges::count(files, "txt", extension_of);
  // One .txt file beside a table is its README.
  if (texts <= 1 || texts * 2 <= std::ssize(files) || Listing(path).folders.empty()) {
    if (Sets tables = tables_in(path, Listing(path).files); !tables.empty()) return tables;
  }
  return texts > 0 ? Sets{{Role::Train, {path, Format::TextFolder, open_texts}}} : Sets();
}

/// "train" may also be a class, beside "bus" and "car". It is a set if all the folders are, or if
/// it has folders within.
Sets folders_of_sets(const fs::path& path, const Words& folders) {
  std::multimap<Role, std::string> found;
  for (const std::string& name : folders) {
    const Named named(name);
    if (named.role && named.rest.empty()) found.emplace(*named.role, path / name);
  }
  const auto train = found.find(Role::Train);
  if (found.size() < folders.size() &&
      (train == found.end() || Listing(train->second).folders.empty())) {
    return {};
  }
  Sets sets;
  for (const auto& [role, folder] : found) {
    const Sets inside = formats_in(folder);
    // What is wrong with a set is said when it is opened, as it may never be.
    const auto refuse = [](const ReadRequest& request) -> OpenedReader {
      fail("{}: holds no data that Surefit reads; expected {}", request.path, kFormats);
    };
    add(sets, role,
        inside.empty() ? Located{folder, Format::Table, refuse} : inside.begin()->second, path);
  }
  return sets;
}

/// Whether the images in a folder can have their classes only from a table that lists them.
bool lacks_class_folders(const fs::path& path, const Words& folders) {
  return folders.size() <= 1 || std::ranges::any_of(folders, [&](const std::string& name) {
           return Named(name).role == Role::Train && Listing(path / name).folders.empty();
         });
}

bool lists_images(const Located& set, const DataOptions& options) {
  std::error_code error;
  if (set.format != Format::Table || !fs::is_regular_file(set.path, error)) return false;
  if (!options.image_column.empty()) return true;
  TableFile file(with_converted_table({set.path, options}));
  std::set<std::size_t> unread;
  for (const Words& names : {options.ignored_columns, options.id_columns, options.text_columns,
                             options.categorical_columns, Words{options.label}}) {
    for (const std::string& name : names) {
      if (const auto column = file.find(name)) unread.insert(*column);
    }
  }
  return find_image_column(file, unread).has_value();
}

/// Empty unless the folder holds images, and a table that has their labels.
Sets image_lists_in(const std::string& path, const Listing& listing) {
  if (std::ranges::none_of(listing.files, is_table_name) || !is_image_folder(path) ||
      !lacks_class_folders(path, listing.folders)) {
    return {};
  }
  Sets sets = tables_in(path, listing.files);
  return sets.contains(Role::Train) && lists_images(sets.at(Role::Train), {}) ? sets : Sets();
}

void add_siblings(Sets& sets, const fs::path& path) {
  const Named own(path.filename());
  if (own.role != Role::Train) return;
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  for (const std::string& name : Listing(folder).files) {
    const Named other(name);
    if (!other.role || other.role == Role::Train || other.rest != own.rest) continue;
    add(sets, *other.role,
        {path.parent_path() / name, sets.at(Role::Train).format, sets.at(Role::Train).open},
        folder);
  }
}

}  // namespace

bool holds_arrays(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return ArraySet::names_any(path);
  if (!fs::is_regular_file(path, error)) return !fs::exists(path, error);
  if (is_table_name(path) || is_other_table(path) || is_cifar(path) || is_tfrecords(path))
    return false;
  if (is_one_of(name_words(path).back(), {"npy", "npz", "idx", "ubyte"})) return true;
  const std::string start = start_of(path);
  return is_zip(path) || start.starts_with("\x93NUM") || start.starts_with(std::string(2, '\0'));
}

std::map<Role, Located> locate_sets(const std::string& path, bool siblings, bool labelled) {
  if (std::error_code error; !fs::is_directory(path, error)) {
    Sets sets{{Role::Train, locate_file(path)}};
    if (siblings) add_siblings(sets, path);
    return sets;
  }
  Listing listing(path);
  if (Sets sets = labelled ? image_lists_in(path, listing) : Sets(); !sets.empty()) return sets;
  if (Sets sets = folders_of_sets(path, listing.folders); !sets.empty()) return sets;
  if (Sets sets = formats_in(path); !sets.empty()) return sets;
  for (const std::string& folder : listing.folders) listing.files.push_back(folder + "/");
  fail("{}: expected {}; but it holds {}", path, kFormats, describe_names(listing.files));
}

bool holds_images(const std::string& path, const DataOptions& options) {
  if (holds_arrays(path)) return false;
  const Located first = locate_sets(path, false).begin()->second;
  return first.format == Format::ImageFolder || lists_images(first, options);
}

}  // namespace surefit
