#include "io/hdf5_heap.h"

#include <algorithm>

#include "io/bytes.h"

namespace surefit {

std::optional<std::string_view> GlobalHeap::text(const HeapReference& reference) {
  const auto length = load_number<std::uint32_t>(reference.data());
  const auto address = load_number<std::uint64_t>(&reference[4]);
  if (length == 0) return "";
  if (!collections_.contains(address)) collections_[address] = read_collection(address);
  const std::string_view found = collections_[address][load_number<std::uint32_t>(&reference[12])];
  return found.size() == length && claim(length) ? std::optional(found) : std::nullopt;
}

// A collection and each of its objects begin with 16 bytes, whose last 8 are its size. An object's
// first 2 are its number, and 0 stands for the free space. Objects are padded to 8 bytes.
GlobalHeap::Collection GlobalHeap::read_collection(std::uint64_t address) {
  constexpr std::size_t kHeader = 16;
  std::string_view rest = image_.substr(std::min<std::uint64_t>(address, image_.size()));
  if (rest.size() < kHeader || !rest.starts_with("GCOL\1")) return {};
  rest = rest.substr(0, load_number<std::uint64_t>(&rest[8]));
  if (!claim(rest.size())) return {};
  Collection objects;
  for (std::size_t at = kHeader; at + kHeader <= rest.size();) {
    const auto number = load_number<std::uint16_t>(&rest[at]);
    if (number == 0) break;
    objects[number] = rest.substr(at + kHeader, load_number<std::uint64_t>(&rest[at + 8]));
    at += kHeader + (objects[number].size() + 7) / 8 * 8;
  }
  return objects;
}

bool GlobalHeap::claim(std::uint64_t bytes) {
  if (bytes > allowance_) return false;
  allowance_ -= bytes;
  return true;
}

}  // namespace surefit
