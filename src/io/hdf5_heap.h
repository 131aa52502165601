#pragma once

// HDF5's global heap, which holds texts. The library's own reader hangs, or writes past its buffer,
// if a size in the heap is damaged.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

namespace surefit {

/// A text's length (4 bytes), the address of its collection (8) and its number there (4).
using HeapReference = std::array<char, 16>;

class GlobalHeap {
 public:
  explicit GlobalHeap(std::string_view image) : image_(image), allowance_(2 * image.size()) {}

  /// Empty if the reference or its collection is damaged.
  std::optional<std::string_view> text(const HeapReference& reference);

 private:
  using Collection = std::map<std::uint32_t, std::string_view>;

  Collection read_collection(std::uint64_t address);
  bool claim(std::uint64_t bytes);

  std::string_view image_;
  /// In a whole file each byte is read once with its collection, and once as a text.
  std::uint64_t allowance_;
  std::map<std::uint64_t, Collection> collections_;
};

}  // namespace surefit
