#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "compiler/schedule/schedule.h"
#include "core/device.h"
#include "verify/device_gather.h"

namespace surefit::verify {

/// A plan's slots on its device, read from the host. Only the pages or the elements that are asked
/// for come over, so a data set or a large activation costs what is sampled of it.
class Buffers {
 public:
  Buffers(Device device, const std::vector<Slot>& slots, std::span<void* const> addresses);

  const std::vector<Slot>& slots() const { return slots_; }
  const TensorType& type(int slot) const { return slots_[slot].type; }
  /// Reads one element, by way of its page. It is NaN if `position` is outside the slot.
  double element(int slot, std::int64_t position);
  /// The same for many elements, which the device gathers if they lie in many pages.
  void elements(int slot, std::span<const std::int64_t> positions, std::vector<double>& values);
  /// Drops the pages, once the device has changed them.
  void forget();

  /// Copies a whole slot to the CPU.
  Tensor read(int slot) const;

 private:
  struct Pages {
    std::int64_t size = 0;  // In elements.
    std::size_t width = 0;  // Of an element.
    std::vector<const std::byte*> fetched{};
  };

  const std::byte* page(int slot, std::size_t number);
  /// Null if downloading pages is the better way to read these positions.
  DeviceGather* gather_for(int slot, std::span<const std::int64_t> positions);

  DeviceMemory& memory_;
  const std::vector<Slot>& slots_;
  std::span<void* const> addresses_;
  std::vector<Pages> pages_;  // By slot.
  std::vector<int> slots_fetched_;
  // The pages' memory is used again after `forget`, since fresh memory costs more than a download.
  std::vector<Buffer> frames_;
  std::size_t frames_used_ = 0;
  std::map<std::size_t, DeviceGather> gathers_;  // By the width of an element.
};

/// Element `position` of an array on the host.
double element_of(const void* data, DType dtype, std::int64_t position);

}  // namespace surefit::verify
