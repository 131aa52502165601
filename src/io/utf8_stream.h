#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "io/stream.h"

namespace surefit {

/// Text in the character set that it was saved in, as valid UTF-8 without a byte-order mark.
///
/// UTF-16 and UTF-32 show in the first bytes. Otherwise the first piece that is not ASCII decides
/// between UTF-8 and, for the Latin script, Windows-1252. A file that fits neither, or changes
/// midway, is an error.
class Utf8Stream {
 public:
  /// `charset` is a name that iconv knows, or empty.
  Utf8Stream(std::unique_ptr<InputStream> bytes, const std::string& charset);

  const std::string& name() const { return bytes_->name(); }
  /// Whether the text was taken for Windows-1252, which no byte can prove.
  bool guessed() const { return guessed_; }

  /// Appends the next piece to `text`. Returns false at the end.
  bool append_to(std::string& text);

 private:
  void inspect_start();
  void convert_from(const std::string& charset);
  void choose_legacy_charset(std::size_t first_invalid);
  std::size_t pass_utf8(std::string& text);
  std::size_t convert(std::string& text);
  [[noreturn]] void fail_in(std::string_view text_before, std::size_t raw_offset,
                            std::string_view problem) const;

  std::unique_ptr<InputStream> bytes_;
  std::unique_ptr<void, int (*)(void*)> converter_;
  std::string charset_;  // Empty while all has been ASCII.
  std::string raw_;      // Read, and not yet decoded.
  std::int64_t line_ = 1;
  bool started_ = false;
  bool ended_ = false;
  bool guessed_ = false;
};

/// The start of UTF-8 text in quotation marks, for a message, with control characters escaped.
std::string in_quotes(std::string_view text);

}  // namespace surefit
