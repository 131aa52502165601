#include "io/file_stamp.h"

#include <sys/stat.h>
#include <zlib.h>

#include <array>

#include "core/errors.h"

namespace surefit {
namespace {

FileStamp stamp_from(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) return 0;
  const std::array<std::int64_t, 3> facts{status.st_size, status.st_mtim.tv_sec,
                                          status.st_mtim.tv_nsec};
  return crc32(0, reinterpret_cast<const Bytef*>(facts.data()), sizeof facts) | 1;
}

}  // namespace

FileStamp stamp_of(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? stamp_from(status) : 0;
}

FileStamp stamp_of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? stamp_from(status) : 0;
}

void require_unchanged(const std::string& path, FileStamp before, FileStamp now) {
  if (before == now) return;
  fail("{}: was changed, cut short or removed while it was in use; start again once it is complete",
       path);
}

}  // namespace surefit
