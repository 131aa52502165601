#include "outputs.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "data/array_set.h"
#include "data/class_folders.h"
#include "data/layout.h"
#include "io/random_access_file.h"
#include "surefit/error.h"

namespace surefit::cli {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

/// As x_train.npy and y_val.npy are, and y_pred.npy is not.
bool is_named_as_array_of_set(const fs::path& file) {
  const std::vector<std::string> words = name_words(file.filename());
  const auto has_any = [&](const std::vector<std::string>& wanted) {
    return std::ranges::find_first_of(words, wanted) != words.end();
  };
  return words.size() == 3 && has_any({"x", "y"}) &&
         has_any({"train", "test", "t10k", "val", "valid", "validation", "dev"});
}

bool may_be_earlier_output(const fs::path& file) {
  const std::string extension = extension_of(file.native());
  if (extension == "npy") return !is_named_as_array_of_set(file);
  const std::string start = first_bytes(file, 64);
  if (extension == "json") return start.find("\"traceEvents\"") != std::string::npos;
  if (extension == "csv") return start.starts_with("sample,") || start.starts_with("output_0");
  return extension == "keras";
}

/// Links may lead in circles, so no folder is entered twice.
bool holds_as_data(const fs::path& folder, const std::string& out, std::set<fs::path>& entered) {
  std::error_code error, broken;
  if (!entered.insert(fs::canonical(folder, error)).second) return false;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_directory(broken) ? holds_as_data(*entry, out, entered)
                                    : is_same_file(*entry, out) && !may_be_earlier_output(*entry)) {
      return true;
    }
  }
  return false;
}

/// A table that is read may well start as predictions do.
bool is_set_of(const std::string& folder, const std::string& out) {
  try {
    return !holds_arrays(folder) && std::ranges::any_of(locate_sets(folder, false), [&](auto& set) {
      return is_same_file(set.second.path, out);
    });
  } catch (const InputError&) {
    return false;  // Opening the data reports it.
  }
}

}  // namespace

bool would_replace(const std::string& out, const std::string& input) {
  std::error_code error;
  if (!fs::exists(out, error)) return false;
  if (!fs::is_directory(input, error)) return is_same_file(out, input);
  std::set<fs::path> entered;
  return is_same_file(out, input) || is_set_of(input, out) || holds_as_data(input, out, entered);
}

}  // namespace surefit::cli
