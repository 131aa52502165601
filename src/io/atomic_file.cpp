#include "io/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "core/errors.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".surefit-";
constexpr std::string_view kSuffix = ".part";
constexpr mode_t kMode = 0666;  // Before the umask.

std::string last_error() { return std::generic_category().message(errno); }

// Follows links even if the last points to nothing yet. A loop is left for `stat` to report.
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

std::string link_to(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

}  // namespace

Descriptor::~Descriptor() {
  if (open()) close(number_);
}

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), target_(follow_links(fs::path(".") / path_)) {
  struct stat old {};
  const bool replacing = stat(target_.c_str(), &old) == 0;
  if (replacing && !S_ISREG(old.st_mode)) {
    fail("{}: expected a file to write, got {}", path_,
         S_ISDIR(old.st_mode) ? "a folder" : "a device, pipe or socket");
  }
  if (replacing ? access(target_.c_str(), W_OK) != 0 : errno != ENOENT) {
    fail("{}: cannot be written: {}", path_, last_error());
  }

  const fs::path folder = target_.parent_path();
  temporary_ = folder / temporary_name();
  // A file without a name vanishes even if the process is killed. Some file systems have none.
  file_ = Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode));
  if (!file_.open() || access(link_to(file_).c_str(), F_OK) != 0) {
    file_ = Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode));
    named_ = file_.open();
  }
  if (!file_.open()) {
    if (errno == ENOSPC || errno == EDQUOT) give_up();
    fail("{}: cannot be written: {}", path_,
         errno == ENOENT ? "its folder does not exist; create that first" : last_error());
  }
  if (replacing) fchmod(file_.get(), old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (named_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      give_up();
    }
  }
}

void AtomicFile::commit() {
  if (fsync(file_.get()) != 0) give_up();
  // Only a rename replaces a file atomically, and that needs a name to start from.
  if (!named_ && linkat(AT_FDCWD, link_to(file_).c_str(), AT_FDCWD, temporary_.c_str(),
                        AT_SYMLINK_FOLLOW) != 0) {
    give_up();
  }
  named_ = true;
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) give_up();
  named_ = false;
  if (!sync_folder(target_.parent_path())) {
    fail<Error>("{}: was written, but its folder cannot be flushed to the disk: {}", path_,
                last_error());
  }
}

void AtomicFile::give_up() const {
  fail<Error>("{}: cannot be written: {}; nothing there was changed", path_, last_error());
}

std::string AtomicFile::temporary_name() {
  std::random_device entropy;
  return fmt::format("{}{:08x}{:08x}{}", kPrefix, entropy(), entropy(), kSuffix);
}

bool AtomicFile::is_leftover(std::string_view name) {
  return name.starts_with(kPrefix) && name.ends_with(kSuffix);
}

bool sync_folder(const fs::path& folder) {
  const Descriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A folder may be writable and not readable, and some file systems cannot flush one.
  if (!opened.open()) return errno == EACCES;
  return fsync(opened.get()) == 0 || errno == EINVAL;
}

}  // namespace surefit
