#include "io/tfrecord/framing.h"

#include <isa-l/crc.h>

#include <bit>

#include "core/errors.h"
#include "io/bytes.h"

namespace surefit {
namespace {

// TFRecord's mask over the CRC-32C, which ISA-L names after iSCSI and leaves uninverted.
std::uint32_t checksum(std::string_view bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const std::uint32_t crc = ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
  return std::rotr(crc, 15) + 0xa282ead8;
}

void append_little_endian(std::string& to, std::uint64_t number, int bytes) {
  for (int i = 0; i < bytes; ++i) to += static_cast<char>(number >> (8 * i));
}

}  // namespace

std::string frame_record(std::string_view data) {
  std::string record;
  append_little_endian(record, data.size(), 8);
  append_little_endian(record, checksum(record), 4);
  record += data;
  append_little_endian(record, checksum(data), 4);
  return record;
}

bool starts_as_record(std::string_view bytes) {
  return bytes.size() >= kRecordHeaderBytes &&
         checksum(bytes.substr(0, 8)) == load_number<std::uint32_t>(&bytes[8]);
}

std::uint64_t record_size(std::string_view header, std::uint64_t bytes_left) {
  if (header.size() < kRecordHeaderBytes) fail("the file is cut short within a record's header");
  if (!starts_as_record(header)) fail("the checksum of the record's length does not match");
  const auto length = load_number<std::uint64_t>(header.data());
  if (length > kMaxRecordBytes) {
    fail("expected a record of at most {} bytes, but it claims {}", kMaxRecordBytes, length);
  }
  if (length + kRecordFrameBytes > bytes_left) {
    fail("the file is cut short: expected a record of {} bytes, but {} are left",
         length + kRecordFrameBytes, bytes_left);
  }
  return length + kRecordFrameBytes;
}

std::string_view record_data(std::string_view record) {
  const std::size_t length = record_size(record, record.size()) - kRecordFrameBytes;
  const std::string_view data = record.substr(kRecordHeaderBytes, length);
  if (checksum(data) != load_number<std::uint32_t>(&record[kRecordHeaderBytes + length])) {
    fail("the checksum of the record's data does not match");
  }
  return data;
}

}  // namespace surefit
