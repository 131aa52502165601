#pragma once

// TensorBoard's logs: TFRecords of `tensorflow.Event` messages. A folder is one of its "runs",
// whose files it reads in the order of their names.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/os/file.h"

namespace surefit {

/// A new file in `folder`. Both are made by the first `flush` that has something to write.
class EventFile {
 public:
  /// Readers drop what the folder's earlier files hold from `first_step` on.
  EventFile(std::filesystem::path folder, std::int64_t first_step);

  /// Whether this class gives its files such names. TensorFlow's hold a host's name too.
  static bool has_own_name(const std::filesystem::path& file);

  void add_scalar(std::string_view tag, std::int64_t step, double value);
  /// Of the finite values, in 30 buckets. Adds nothing if there is none.
  void add_histogram(std::string_view tag, std::int64_t step, std::span<const float> values);
  /// Hands what was added to the system, without waiting for the disk. Throws Error.
  void flush();

 private:
  void create();

  std::filesystem::path folder_;
  std::int64_t first_step_;
  std::string pending_;
  os::File file_;
};

}  // namespace surefit
