#pragma once

// `OnBadSample` for formats in which only reading a sample shows whether it is bad.

#include <memory>
#include <string>
#include <vector>

#include "data/reader.h"

namespace surefit {

class FallibleReader : public Reader {
 public:
  /// As `read`, with stand-ins for what cannot be read. Throws if that includes the label.
  /// Returns false if the whole input is a stand-in.
  virtual bool read_filled(std::int64_t sample, std::span<std::byte* const> arrays) const = 0;
};

/// To skip or fill, this reads every sample once, on all threads, and reports the bad ones.
/// Samples without labels all keep their places.
std::shared_ptr<const Reader> handle_bad_samples(std::shared_ptr<const FallibleReader> reader,
                                                 const ReadRequest& request,
                                                 std::vector<Finding>& findings);

/// The finding `samples-unreadable`, for `count` of `total` samples that get no prediction.
Finding unreadable_finding(const std::string& path, std::int64_t count, std::int64_t total,
                           const std::string& examples);

/// Opens a `Format`, which is made from the request, a list to add findings to and `more`, and has
/// an `encoding()`.
template <class Format, class... More>
OpenedReader open_fallible(const ReadRequest& given, const More&... more) {
  const ReadRequest request = given.without_auto();
  OpenedReader opened;
  const auto reader = std::make_shared<Format>(request, opened.findings, more...);
  opened.encoding =
      request.encoding ? request.encoding : std::make_shared<Encoding>(reader->encoding());
  opened.reader = handle_bad_samples(reader, request, opened.findings);
  return opened;
}

}  // namespace surefit
