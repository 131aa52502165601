#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/atomic_file.h"

namespace surefit {

/// Writes the JSON Trace Event Format, which Perfetto and chrome://tracing open.
class TraceWriter {
 public:
  explicit TraceWriter(std::string path);

  /// Returns the track's number.
  int add_track(std::string_view name);
  /// In nanoseconds from 0. The slices of a track must not overlap. `name` and `arguments`, an
  /// object, are JSON text.
  void add_slice(int track, std::string_view name, std::int64_t start, std::int64_t end,
                 std::string_view arguments = "{}");
  void commit();

 private:
  AtomicFile file_;
  std::string pending_;
  int tracks_ = 0;
};

}  // namespace surefit
