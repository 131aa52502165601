#pragma once

// An Encoding as a member of a .keras file, which Keras passes over. See docs/files.md.

#include <cstdint>
#include <string>

#include "io/encoding.h"

namespace surefit {

constexpr const char* kEncodingMember = "surefit/encoding.json";
/// Version 2 adds the `PixelRules`, and version 3 the keys that may be left out, such as those of
/// dates and units. An Encoding is written in the lowest version that holds it.
constexpr std::int64_t kEncodingVersion = 3;
constexpr std::size_t kMaxEncodingBytes = std::size_t{64} << 20;

/// Throws if it is too large to be read back.
std::string encoding_json(const Encoding& encoding);

/// Errors call the text `name`. Refuses sizes past the limits, and a later version.
Encoding parse_encoding(std::string_view text, const std::string& name);

/// Null if `path` is not an archive, or has no such member.
SharedEncoding read_saved_encoding(const std::string& path);

/// Names what differs between two Encodings in a way that changes a sample's meaning, such as "the
/// classes". Empty if nothing does, or if either is null.
std::string encoding_difference(const SharedEncoding& a, const SharedEncoding& b, bool labelled);

}  // namespace surefit
