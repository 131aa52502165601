#include "io/atomic_file.h"

#include <cerrno>
#include <random>

#include "core/errors.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".surefit-";
constexpr std::string_view kSuffix = ".part";

// Follows links even if the last points to nothing yet. A loop is left for `status_of` to report.
fs::path follow_links(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int i = 0; i < kMaxLinks; ++i) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), target_(follow_links(fs::path(".") / path_)) {
  const std::optional<os::FileStatus> old = os::status_of(target_);
  if (old && !old->is_regular()) {
    fail("{}: expected a file to write, got {}", path_,
         old->is_folder() ? "a folder" : "a device, pipe or socket");
  }
  if (old ? !os::may_access(target_, os::kWrite) : errno != ENOENT) {
    fail("{}: cannot be written: {}", path_, os::last_error());
  }

  const fs::path folder = target_.parent_path();
  temporary_ = folder / temporary_name();
  file_ = os::File::create_unnamed(folder);
  if (!file_.is_open()) {
    file_ = os::File::create(temporary_);
    named_ = file_.is_open();
  }
  if (!file_.is_open()) {
    if (os::last_error_is_full_disk()) give_up();
    fail("{}: cannot be written: {}", path_,
         errno == ENOENT ? "its folder does not exist; create that first" : os::last_error());
  }
  if (old) file_.set_permissions(old->permissions & fs::perms::all);
}

AtomicFile::~AtomicFile() {
  std::error_code harmless;
  if (named_) fs::remove(temporary_, harmless);
}

void AtomicFile::write(std::string_view bytes) {
  if (file_.write(bytes) < bytes.size()) give_up();
}

void AtomicFile::commit() {
  if (!file_.sync()) give_up();
  // Only a rename replaces a file atomically, and that needs a name to start from.
  if (!named_ && !file_.give_name(temporary_)) give_up();
  named_ = true;
  if (!os::rename(temporary_, target_)) give_up();
  named_ = false;
  if (!os::sync_folder(target_.parent_path())) {
    fail<Error>("{}: was written, but its folder cannot be flushed to the disk: {}", path_,
                os::last_error());
  }
}

void AtomicFile::give_up() const {
  fail<Error>("{}: cannot be written: {}; nothing there was changed", path_, os::last_error());
}

std::string AtomicFile::temporary_name() {
  std::random_device entropy;
  return fmt::format("{}{:08x}{:08x}{}", kPrefix, entropy(), entropy(), kSuffix);
}

bool AtomicFile::is_leftover(std::string_view name) {
  return name.starts_with(kPrefix) && name.ends_with(kSuffix);
}

}  // namespace surefit
