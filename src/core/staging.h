#pragma once

#include <cstddef>
#include <span>

#include "core/device.h"

namespace surefit {

struct ByteRange {
  std::size_t first = 0;
  std::size_t size = 0;
};

/// A host buffer and its twin on a device, between which copies run beside the device's other
/// work. It goes round `host`, `send`, `mark` and `wait`. On the CPU the two are one buffer.
class Staging {
 public:
  virtual ~Staging() = default;

  /// At least `bytes` to write to. What was there is lost if it has to grow.
  virtual std::byte* host(std::size_t bytes) = 0;
  /// Starts to copy these parts, and returns the twin. Work queued from now on sees them.
  virtual Buffer send(std::span<const ByteRange> parts) = 0;
  /// Says that no work queued from now on reads the twin.
  virtual void mark() = 0;
  /// Whether the device has reached the mark.
  virtual bool is_free() = 0;
  /// Waits until it has.
  virtual void wait() = 0;
};

}  // namespace surefit
