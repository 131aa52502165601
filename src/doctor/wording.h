#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "doctor/snapshot.h"

// Reading a snapshot's loose text, and showing it safely.
namespace surefit::doctor {

std::string lower(std::string text);
/// The parts between any of `separators`, without surrounding spaces and without empty ones.
Words split(std::string_view text, std::string_view separators);
std::string join(const Words& words, std::string_view separator = ", ");

/// Whether a POSIX extended pattern occurs in the text, in any case. Unknown text matches nothing.
bool says(const Text& text, const std::string& pattern);
/// The pattern's first group.
Text capture(const Text& text, const std::string& pattern);

/// "64m", "1.5 GiB" or a count of bytes, in GiB.
Number size_in_gb(const Text& text);

/// As one word of a POSIX shell's command.
std::string shell_word(const std::string& text);

/// The first dotted number in a text. Absent parts count as zero in comparisons.
class Version {
 public:
  Version(int major, int minor = 0, int patch = 0) : parts_{major, minor, patch} {}
  static std::optional<Version> in(const Text& text);

  int operator[](std::size_t part) const { return part < parts_.size() ? parts_[part] : 0; }
  std::size_t size() const { return parts_.size(); }
  /// Without the parts after the minor.
  Version release() const;
  /// Negative, zero or positive, over the parts that both state: 12 agrees with 12.4.
  int against(const Version& other) const;
  const std::string& text() const { return text_; }

  bool operator==(const Version& other) const { return std::is_eq(*this <=> other); }
  std::strong_ordering operator<=>(const Version& other) const;

 private:
  Version() = default;
  std::vector<int> parts_;
  std::string text_;  ///< As it was written: drivers have leading zeros.
};

using MaybeVersion = std::optional<Version>;

}  // namespace surefit::doctor
