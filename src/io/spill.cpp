#include "io/spill.h"

#include <algorithm>

namespace surefit {

void Spill::append(const void* bytes, std::size_t size) {
  constexpr std::size_t kMostPending = 1 << 20;
  pending_.append(static_cast<const char*>(bytes), size);
  if (pending_.size() <= kMostPending) return;
  if (!file_) file_ = RandomAccessFile::temporary("the data");
  file_->append(pending_);
  pending_.clear();
}

void Spill::read(std::uint64_t offset, void* to, std::size_t size) const {
  const std::size_t filed =
      offset < written() ? std::min<std::uint64_t>(size, written() - offset) : 0;
  if (file_) file_->read(offset, to, filed);
  if (filed < size)
    pending_.copy(static_cast<char*>(to) + filed, size - filed, offset + filed - written());
}

}  // namespace surefit
