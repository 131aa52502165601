#pragma once

// What each format gives to the pipeline.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/shape.h"
#include "formats/encoding.h"
#include "surefit/finding.h"

namespace surefit {

/// Samples that can be read in any order, by any number of threads at once. Its memory grows with
/// their number by an index alone. Samples that are skipped are not among them.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual std::int64_t size() const = 0;
  /// Of one sample: its input, and then its label if it has one. A class is an int32 scalar.
  virtual std::vector<TensorType> types() const = 0;
  /// Writes the sample's arrays. An InputError names the file and the row.
  virtual void read(std::int64_t sample, std::span<std::byte* const> arrays) const = 0;
  /// Where the sample came from, as `predict` lists it: a path within the folder, or a row number.
  virtual std::string origin(std::int64_t sample) const = 0;
  /// The sample's class, if the index knows it. That spares a stratified split from reading it.
  virtual std::optional<std::int32_t> known_class(std::int64_t /*sample*/) const { return {}; }
};

struct ReadRequest {
  std::string path;
  DataOptions options{};
  /// To read by. Without one it is learnt from this data.
  std::shared_ptr<const Encoding> encoding{};
  /// If false, labels are not read and need not be there.
  bool labelled = true;
};

struct OpenedReader {
  std::shared_ptr<const Reader> reader;
  std::shared_ptr<const Encoding> encoding;
  /// What was skipped, filled or assumed, such as stray files or a title above the header.
  std::vector<Finding> findings{};
};

}  // namespace surefit
