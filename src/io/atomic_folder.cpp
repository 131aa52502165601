#include "io/atomic_folder.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/errors.h"
#include "core/os/file.h"
#include "io/atomic_file.h"
#include "io/stream.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

bool is_swappable(const fs::path& folder) {
  std::error_code error;
  return os::can_be_renamed(folder) && !fs::equivalent(folder, ".", error);
}

}  // namespace

AtomicFolder::AtomicFolder(std::string path, std::vector<std::string> names)
    : path_(std::move(path)), names_(std::move(names)) {
  std::error_code error;
  target_ = fs::weakly_canonical(fs::path(".") / path_, error);
  if (error) fail("{}: cannot be written: {}", path_, error.message());
  if (!target_.has_filename()) target_ = target_.parent_path();
  const bool exists = fs::exists(fs::symlink_status(target_, error));
  if (exists) {
    if (!fs::is_directory(target_, error))
      fail("{}: expected a folder to write, got a file", path_);
    if (!os::may_access(target_, os::kRead | os::kWrite | os::kExecute))
      fail("{}: cannot be written: {}", path_, os::last_error());
    if (const std::string entry = foreign_entry(); !entry.empty()) {
      fail("{}: is not replaced, since it holds other things, such as \"{}\"; name a new folder",
           path_, printable(entry));
    }
  }
  if ((!exists || is_swappable(target_)) && stage_in(target_.parent_path())) return;
  if (exists && stage_in(target_)) return;
  fail("{}: cannot be written: {}", path_,
       errno == ENOENT ? "its folder does not exist; create that first" : os::last_error());
}

AtomicFolder::~AtomicFolder() {
  std::error_code harmless;
  for (const std::string& name : names_) fs::remove(staging_ / name, harmless);
  fs::remove(staging_, harmless);
}

std::string AtomicFolder::foreign_entry() const {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(target_, absent)) {
    std::string name = entry.path().filename();
    if (AtomicFile::is_leftover(name)) continue;
    if (std::ranges::count(names_, name) == 0 || entry.is_directory(absent)) return name;
  }
  return "";
}

bool AtomicFolder::stage_in(const fs::path& folder) {
  staging_ = folder / AtomicFile::temporary_name();
  return os::create_folder(staging_);
}

// Afterwards the staging folder is the old one, if there was one.
bool AtomicFolder::swap() {
  const std::optional<os::FileStatus> old = os::status_of(target_);
  if (!old) return os::rename(staging_, target_);
  if (staging_.parent_path() == target_ || !foreign_entry().empty()) return false;
  std::error_code harmless;
  fs::permissions(staging_, old->permissions, harmless);
  return os::swap_folders(staging_, target_);
}

void AtomicFolder::commit() {
  const auto move = [&](const std::string& name) {
    std::error_code error;
    if (fs::exists(staging_ / name, error)) return os::rename(staging_ / name, target_ / name);
    fs::remove(target_ / name, error);
    return !error;
  };
  if (!(swap() || std::ranges::all_of(names_, move)) || !os::sync_folder(target_) ||
      !os::sync_folder(target_.parent_path())) {
    fail<Error>("{}: cannot be written: {}", path_, os::last_error());
  }
}

}  // namespace surefit
