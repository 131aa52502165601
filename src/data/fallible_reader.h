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
  virtual void read_filled(std::int64_t sample, std::span<std::byte* const> arrays) const = 0;
};

/// To skip or fill, this reads every sample once, on all threads, and reports the bad ones.
std::shared_ptr<const Reader> handle_bad_samples(std::shared_ptr<const FallibleReader> reader,
                                                 const ReadRequest& request,
                                                 std::vector<Finding>& findings);

/// Opens a `Format`, which is made from the request, a list to add findings to and `more`, and has
/// an `encoding()`.
template <class Format, class... More>
OpenedReader open_fallible(const ReadRequest& request, const More&... more) {
  OpenedReader opened;
  const auto reader = std::make_shared<Format>(request, opened.findings, more...);
  opened.encoding =
      request.encoding ? request.encoding : std::make_shared<Encoding>(reader->encoding());
  opened.reader = handle_bad_samples(reader, request, opened.findings);
  return opened;
}

}  // namespace surefit
