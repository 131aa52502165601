#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace surefit {

/// Numbers strings in the order of their first appearance. It is asked once for each word of a data
/// set, so it is an open table whose slots settle most words without a look at their bytes.
class StringIndex {
 public:
  StringIndex() = default;
  /// String i has the number i. Of equal strings, `find` gives the first.
  explicit StringIndex(const std::vector<std::string>& strings);

  std::int32_t size() const { return static_cast<std::int32_t>(starts_.size() - 1); }
  /// Of all the strings together.
  std::size_t bytes() const { return bytes_.size(); }
  std::string_view operator[](std::int32_t number) const {
    return {bytes_.data() + starts_[number], starts_[number + 1] - starts_[number]};
  }

  /// -1 if `text` is absent.
  std::int32_t find(std::string_view text) const { return slots_[probe(text, key(text))].number; }
  /// The number of `text`, which is added if it is new.
  std::int32_t add(std::string_view text) {
    const std::int32_t number = find(text);
    return number >= 0 ? number : append(text);
  }

 private:
  struct Slot {
    std::uint64_t key = 0;
    std::uint32_t size = 0;
    std::int32_t number = -1;
  };

  // With the size, the key of up to eight bytes is those bytes. That of more is a hash.
  static std::uint64_t key(std::string_view text) {
    const std::size_t size = text.size();
    if (size > 8) return std::hash<std::string_view>()(text);
    if (size == 0) return 0;
    const auto* bytes = reinterpret_cast<const unsigned char*>(text.data());
    if (size < 4) return bytes[0] | bytes[size / 2] << 8 | bytes[size - 1] << 16;
    std::uint32_t first = 0;
    std::uint32_t last = 0;
    std::memcpy(&first, bytes, 4);
    std::memcpy(&last, bytes + size - 4, 4);
    return first | std::uint64_t{last} << 32;
  }

  std::size_t home(std::uint64_t text_key) const {
    return (text_key ^ text_key >> 29) * 0x9e3779b97f4a7c15 >> 32 & (slots_.size() - 1);
  }

  // The slot that holds `text`, or the empty one where it belongs.
  std::size_t probe(std::string_view text, std::uint64_t text_key) const {
    for (std::size_t at = home(text_key); true; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.number < 0) return at;
      if (slot.key == text_key && slot.size == text.size() &&
          (text.size() <= 8 || (*this)[slot.number] == text)) {
        return at;
      }
    }
  }

  std::int32_t append(std::string_view text);
  void add_to_table(std::int32_t number);

  std::vector<Slot> slots_ = std::vector<Slot>(2);  // A power of two, at most half of them in use.
  std::string bytes_;
  std::vector<std::size_t> starts_{0};
};

}  // namespace surefit
