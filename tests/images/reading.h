#pragma once

#include <string>
#include <vector>

#include "data/reader.h"
#include "support/files.h"
#include "support/testing.h"

namespace surefit::testing {

using Names = std::vector<std::string>;
using Labels = std::vector<std::int32_t>;

inline std::string fixture(const std::string& name) {
  return read_file("tests/images/files/" + name);
}

/// The bytes of each of a sample's arrays.
inline std::vector<std::string> read_sample(const OpenedReader& opened, std::int64_t sample) {
  std::vector<std::string> arrays;
  for (const TensorType& type : opened.reader->types()) arrays.emplace_back(type.bytes(), '?');
  std::vector<std::byte*> places;
  places.reserve(arrays.size());
  for (std::string& array : arrays) places.push_back(reinterpret_cast<std::byte*>(array.data()));
  opened.reader->read(sample, places);
  return arrays;
}

/// One array of every sample, one after another.
template <class T>
std::vector<T> read_all(const OpenedReader& opened, int array) {
  std::string bytes;
  for (std::int64_t i = 0; i < opened.reader->size(); ++i) bytes += read_sample(opened, i)[array];
  std::vector<T> values(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  return values;
}

inline Names origins(const OpenedReader& opened) {
  Names all(opened.reader->size());
  for (std::int64_t i = 0; i < std::ssize(all); ++i) all[i] = opened.reader->origin(i);
  return all;
}

/// Such as "uint8[6, 9, 3] int32[]".
inline std::string types_of(const OpenedReader& opened) {
  std::string text;
  for (const TensorType& type : opened.reader->types()) text += " " + to_string(type);
  return text.substr(1);
}

inline ::testing::AssertionResult reports(const OpenedReader& opened, const std::string& id,
                                          const Names& parts) {
  for (const Finding& finding : opened.findings) {
    if (finding.id == id) return message_has(finding.message, parts);
  }
  return ::testing::AssertionFailure() << "no finding " << id;
}

}  // namespace surefit::testing
