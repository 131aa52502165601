#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/schedule/schedule.h"
#include "core/device.h"

namespace surefit::verify {

/// A plan's slots on its device, read from the host. Only the pages that are asked for come over,
/// so a data set or a large activation costs what is sampled of it.
class Buffers {
 public:
  Buffers(Device device, const std::vector<Slot>& slots, std::span<void* const> addresses);

  const TensorType& type(int slot) const { return slots_[slot].type; }
  /// Reads one element. It is NaN if `position` is outside the slot.
  double element(int slot, std::int64_t position);
  /// Drops the pages, once the device has changed them.
  void forget();

  /// Copies a whole slot to the CPU.
  Tensor read(int slot) const;
  void write(int slot, const Tensor& value);
  void fill_with_zeros(int slot);

 private:
  struct Pages {
    std::size_t bytes = 0;  // Of the whole slot.
    std::size_t width = 0;  // Of an element.
    std::vector<Buffer> fetched{};
  };

  DeviceMemory& memory_;
  const std::vector<Slot>& slots_;
  std::span<void* const> addresses_;
  std::vector<Pages> pages_;
};

/// Element `position` of an array on the host.
double element_of(const void* data, DType dtype, std::int64_t position);

}  // namespace surefit::verify
