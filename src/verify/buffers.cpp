#include "verify/buffers.h"

#include <algorithm>
#include <limits>

#include "core/dtypes.h"
#include "core/tensor_impl.h"

namespace surefit::verify {
namespace {

// A copy of this size takes about twice as long as one of a single byte.
constexpr std::size_t kPageBytes = std::size_t{128} << 10;

}  // namespace

double element_of(const void* data, DType dtype, std::int64_t position) {
  return visit_element(dtype, [&]<class T>(T) {
    return static_cast<double>(static_cast<Held<T>>(static_cast<const T*>(data)[position]));
  });
}

Buffers::Buffers(Device device, const std::vector<Slot>& slots, std::span<void* const> addresses)
    : memory_(memory_of(device)), slots_(slots), addresses_(addresses) {
  for (const Slot& slot : slots)
    pages_.push_back({slot.type.bytes(), TensorType{{}, slot.type.dtype}.bytes()});
}

double Buffers::element(int slot, std::int64_t position) {
  Pages& pages = pages_[slot];
  const std::size_t byte = static_cast<std::size_t>(position) * pages.width;
  if (position < 0 || byte >= pages.bytes) return std::numeric_limits<double>::quiet_NaN();
  if (pages.fetched.empty()) pages.fetched.resize(pages.bytes / kPageBytes + 1);
  Buffer& page = pages.fetched[byte / kPageBytes];
  if (page == nullptr) {
    const std::size_t start = byte / kPageBytes * kPageBytes;
    const std::size_t bytes = std::min(kPageBytes, pages.bytes - start);
    page = allocate_host(bytes);
    memory_.download(page.get(), static_cast<const std::byte*>(addresses_[slot]) + start, bytes);
  }
  return element_of(static_cast<const std::byte*>(page.get()) + byte % kPageBytes, type(slot).dtype,
                    0);
}

void Buffers::forget() {
  for (Pages& pages : pages_) pages.fetched.clear();
}

Tensor Buffers::read(int slot) const {
  Tensor value = uninitialized(type(slot));
  if (value.size() > 0) memory_.download(mutable_data(value), addresses_[slot], pages_[slot].bytes);
  return value;
}

void Buffers::write(int slot, const Tensor& value) {
  pages_[slot].fetched.clear();
  if (value.size() > 0) memory_.upload(addresses_[slot], value.data(), pages_[slot].bytes);
}

void Buffers::fill_with_zeros(int slot) {
  static const std::vector<std::byte> zeros(kPageBytes);
  pages_[slot].fetched.clear();
  auto* start = static_cast<std::byte*>(addresses_[slot]);
  const std::size_t bytes = pages_[slot].bytes;
  if (bytes > 0) memory_.upload(start, zeros.data(), std::min(bytes, kPageBytes));
  for (std::size_t done = kPageBytes; done < bytes; done *= 2)
    memory_.copy(start + done, start, std::min(done, bytes - done));
}

}  // namespace surefit::verify
