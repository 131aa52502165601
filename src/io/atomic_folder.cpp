#include "io/atomic_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "core/errors.h"
#include "io/atomic_file.h"
#include "io/stream.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

bool is_swappable(const fs::path& folder) {
  struct statx facts {};
  std::error_code error;
  return statx(AT_FDCWD, folder.c_str(), 0, 0, &facts) == 0 &&
         (facts.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 && !fs::equivalent(folder, ".", error);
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
    if (access(target_.c_str(), R_OK | W_OK | X_OK) != 0)
      fail("{}: cannot be written: {}", path_, last_error());
    if (const std::string entry = foreign_entry(); !entry.empty()) {
      fail("{}: is not replaced, since it holds other things, such as \"{}\"; name a new folder",
           path_, printable(entry));
    }
  }
  if ((!exists || is_swappable(target_)) && stage_in(target_.parent_path())) return;
  if (exists && stage_in(target_)) return;
  fail("{}: cannot be written: {}", path_,
       errno == ENOENT ? "its folder does not exist; create that first" : last_error());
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
  return mkdir(staging_.c_str(), ACCESSPERMS) == 0;
}

// Afterwards the staging folder is the old one, if there was one.
bool AtomicFolder::swap() {
  struct stat old {};
  if (stat(target_.c_str(), &old) != 0) return std::rename(staging_.c_str(), target_.c_str()) == 0;
  if (staging_.parent_path() == target_ || !foreign_entry().empty()) return false;
  chmod(staging_.c_str(), old.st_mode & ALLPERMS);
  return renameat2(AT_FDCWD, staging_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0;
}

void AtomicFolder::commit() {
  const auto move = [&](const std::string& name) {
    return std::rename((staging_ / name).c_str(), (target_ / name).c_str()) == 0;
  };
  if (!(swap() || std::ranges::all_of(names_, move)) || !sync_folder(target_) ||
      !sync_folder(target_.parent_path())) {
    fail<Error>("{}: cannot be written: {}", path_, last_error());
  }
}

}  // namespace surefit
