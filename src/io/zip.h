#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/stream.h"

namespace surefit {

/// Whether `path` is a regular file that starts as a ZIP archive does.
bool is_zip(const std::string& path);

/// The names of the archive's members.
std::vector<std::string> zip_members(const std::string& path);

/// Opens a stored or deflated member. Streams share nothing, so each can have its own thread.
std::unique_ptr<InputStream> open_zip_member(const std::string& path, const std::string& member);

struct ZipMember {
  std::string name;
  std::string bytes;
};

/// Writes an archive of stored members, atomically.
void write_zip(const std::string& path, const std::vector<ZipMember>& members);

}  // namespace surefit
