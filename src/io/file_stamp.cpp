#include "io/file_stamp.h"

#include <zlib.h>

#include <array>

#include "core/errors.h"
#include "core/os/file.h"

namespace surefit {
namespace {

FileStamp stamp_from(const std::optional<os::FileStatus>& status) {
  if (!status || !status->is_regular()) return 0;
  const std::array facts{status->size, status->modified_seconds, status->modified_nanoseconds};
  return crc32(0, reinterpret_cast<const Bytef*>(facts.data()), sizeof facts) | 1;
}

}  // namespace

FileStamp stamp_of(int descriptor) { return stamp_from(os::status_of(descriptor)); }

FileStamp stamp_of(const std::string& path) { return stamp_from(os::status_of(path)); }

void require_unchanged(const std::string& path, FileStamp before, FileStamp now) {
  if (before == now) return;
  fail("{}: was changed, cut short or removed while it was in use; start again once it is complete",
       path);
}

}  // namespace surefit
