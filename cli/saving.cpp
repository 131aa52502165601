#include "saving.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "core/errors.h"
#include "core/os/file.h"
#include "surefit/pretrained.h"

namespace surefit::cli {
namespace {

namespace fs = std::filesystem;

void save(const Model& model, const std::string& path) {
  path.ends_with(".keras") ? model.save(path) : save_bert(model, path);
}

fs::path free_name(const fs::path& folder, const fs::path& out, const std::string& label) {
  const bool is_file = out.extension() == ".keras";
  const std::string stem = is_file ? out.stem() : out.filename();
  const char* extension = is_file ? ".keras" : "";
  fs::path path = folder / fmt::format("{}.{}{}", stem, label, extension);
  for (int i = 2; fs::exists(fs::symlink_status(path)); ++i)
    path = folder / fmt::format("{}.{}-{}{}", stem, label, i, extension);
  return path;
}

/// Others can list and write to the temporary folder, so the model gets a private one inside it.
fs::path make_private_folder() {
  std::string path = fs::temp_directory_path() / "surefit-";
  if (!os::create_private_folder(path))
    fail<Error>("{}: cannot be made: {}", path, os::last_error());
  return path;
}

}  // namespace

void save_finished(const Model& model, const TrainArguments& arguments, Report& report) {
  if (arguments.out.empty()) return;
  try {
    save(model, arguments.out);
  } catch (const std::exception& error) {
    const std::optional<std::string> copy = save_copy(model, arguments, "rescued", report);
    fail<Error>("{}. {}", error.what(),
                copy ? "The trained model is in " + *copy : "No other place could take the model");
  }
  report.set("out", json_string(arguments.out));
  report.print("Saved " + arguments.out);
}

std::optional<std::string> save_copy(const Model& model, const TrainArguments& arguments,
                                     const std::string& label, Report& report) {
  const fs::path out = arguments.out.substr(0, arguments.out.find_last_not_of('/') + 1);
  std::vector<fs::path> folders{out.parent_path()};
  if (!arguments.fit.run_dir.empty()) folders.emplace_back(arguments.fit.run_dir);
  if (!folders[0].empty()) folders.emplace_back();
  for (std::size_t i = 0; i <= folders.size(); ++i) {
    fs::path made;
    try {
      if (i == folders.size()) made = make_private_folder();
      std::string path = free_name(made.empty() ? folders[i] : made, out, label);
      save(model, path);
      std::string key = label;
      std::ranges::replace(key, '-', '_');
      report.set(key, json_string(path));
      return path;
    } catch (const std::exception& error) {
      Report::note(fmt::format("The weights were not saved: {}", error.what()));
      std::error_code harmless;
      fs::remove(made, harmless);
    }
  }
  return std::nullopt;
}

}  // namespace surefit::cli
