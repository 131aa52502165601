#pragma once

// A TFRecord file is a run of records. Each is a 64-bit length and its checksum, and then the data
// and its checksum, all little-endian. Errors do not name the file: the caller knows it.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace surefit {

constexpr std::size_t kRecordHeaderBytes = 12;
constexpr std::size_t kRecordFrameBytes = kRecordHeaderBytes + 4;
constexpr std::uint64_t kMaxRecordBytes = std::uint64_t{256} << 20;

/// The record that holds `data`.
std::string frame_record(std::string_view data);

/// Whether `bytes` start with a length and its checksum.
bool starts_as_record(std::string_view bytes);

/// The size of the whole record that starts with `header`. Throws if the header is damaged, or if
/// the record is over the limit or would not end within `bytes_left`.
std::uint64_t record_size(std::string_view header, std::uint64_t bytes_left);

/// The data of a whole record. Throws unless both checksums match.
std::string_view record_data(std::string_view record);

}  // namespace surefit
