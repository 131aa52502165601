#pragma once

// All that a reader gives, as plain values.

#include <string>
#include <vector>

#include "data/reader.h"
#include "support/testing.h"

namespace surefit::testing {

using Matrix = std::vector<std::vector<double>>;
using Numbers = std::vector<double>;
using Strings = std::vector<std::string>;

template <class T>
Numbers values_as(const std::vector<std::byte>& bytes) {
  const auto* first = reinterpret_cast<const T*>(bytes.data());
  const std::size_t count = bytes.size() / sizeof(T);
  return Numbers(first, first + count);
}

/// The input, and the label if there is one.
inline Matrix sample_of(const Reader& reader, std::int64_t sample) {
  const std::vector<TensorType> types = reader.types();
  std::vector<std::vector<std::byte>> arrays(types.size());
  std::vector<std::byte*> places(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    arrays[i].assign(types[i].bytes(), std::byte{0x55});
    places[i] = arrays[i].data();
  }
  reader.read(sample, places);
  Matrix values(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    values[i] = types[i].dtype == DType::UInt8   ? values_as<std::uint8_t>(arrays[i])
                : types[i].dtype == DType::Int32 ? values_as<std::int32_t>(arrays[i])
                                                 : values_as<float>(arrays[i]);
  }
  return values;
}

struct AllSamples : OpenedReader {
  explicit AllSamples(const OpenedReader& opened) : OpenedReader(opened) {
    for (std::int64_t sample = 0; sample < reader->size(); ++sample) {
      const Matrix arrays = sample_of(*reader, sample);
      x.push_back(arrays[0]);
      if (arrays.size() > 1) y.push_back(arrays[1].at(0));
      origins.push_back(reader->origin(sample));
    }
  }

  ::testing::AssertionResult found(const std::string& id, const Strings& parts = {}) const {
    for (const Finding& finding : findings) {
      if (finding.id == id) return message_has(finding.message, parts);
    }
    return ::testing::AssertionFailure() << "no finding " << id;
  }

  Matrix x;
  Numbers y;
  Strings origins;
};

}  // namespace surefit::testing
