#pragma once

// Notices that a file was written to between two reads.

#include <cstdint>
#include <string>

namespace surefit {

/// A hash of a regular file's size and time of modification. It is 0 for anything else.
using FileStamp = std::uint32_t;

FileStamp stamp_of(int descriptor);
FileStamp stamp_of(const std::string& path);

/// Throws an InputError that names `path` if the stamps differ. A writer sets the time before it
/// writes, so bytes that were read before `now` was taken are the original ones if this passes.
void require_unchanged(const std::string& path, FileStamp before, FileStamp now);

}  // namespace surefit
