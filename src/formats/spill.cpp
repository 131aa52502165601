#include "formats/spill.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/errors.h"

namespace surefit {
namespace {

constexpr std::size_t kMostPending = 1 << 20;

[[noreturn]] void fail_in(const std::string& folder, std::string_view action, int code) {
  fail<Error>("cannot {} a temporary file in {}: {}; set TMPDIR to a folder with room for the data",
              action, folder, std::generic_category().message(code));
}

}  // namespace

Spill::~Spill() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Spill::append(const void* bytes, std::size_t size) {
  pending_.append(static_cast<const char*>(bytes), size);
  if (pending_.size() > kMostPending) flush();
}

// /tmp comes last, since it often lies in memory.
void Spill::create_file() {
  const char* chosen = std::getenv("TMPDIR");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  for (const char* folder : {is_chosen ? chosen : "/var/tmp", is_chosen ? chosen : "/tmp"}) {
    folder_ = folder;
    std::string path = folder_ + "/surefit-XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) continue;
    unlink(path.c_str());
    return;
  }
  fail_in(folder_, "create", errno);
}

void Spill::flush() {
  if (descriptor_ < 0) create_file();
  for (std::size_t done = 0; done < pending_.size();) {
    const ssize_t count = write(descriptor_, pending_.data() + done, pending_.size() - done);
    if (count < 0 && errno != EINTR) fail_in(folder_, "write", errno);
    done += std::max<ssize_t>(count, 0);
  }
  written_ += pending_.size();
  pending_.clear();
}

void Spill::read(std::uint64_t place, void* to, std::size_t size) const {
  auto* out = static_cast<char*>(to);
  while (size > 0 && place < written_) {
    const ssize_t count = pread(descriptor_, out, size, static_cast<off_t>(place));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_in(folder_, "read", count < 0 ? errno : EIO);
    out += count;
    place += count;
    size -= count;
  }
  if (size > 0) pending_.copy(out, size, place - written_);
}

}  // namespace surefit
