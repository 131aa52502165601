#pragma once

// Data that is produced batch by batch while a model trains on it.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/shape.h"

namespace surefit {

/// The types of a batch's arrays. They may differ from batch to batch, at the price of one compiled
/// step for each kind.
using BatchType = std::vector<TensorType>;

/// Takes an epoch's batches in order. Any thread may call it, but only one at a time.
class BatchSink {
 public:
  /// Fills each array, given as row-major bytes. They lie where the device will copy them from.
  using Writer = std::function<void(std::span<const std::span<std::byte>> arrays)>;

  virtual ~BatchSink() = default;
  /// Waits for room and calls `write`, unless the batch is to be skipped. False means that no more
  /// are wanted. If `write` throws, so does this, and the batch does not count.
  virtual bool put(const BatchType& type, const Writer& write) = 0;
  /// Waits until every batch so far has been used and another is asked for, so that a source can
  /// avoid reading ahead. False means that no more are wanted.
  virtual bool await_demand() { return true; }
  /// How many of the pool's threads a writer may use without slowing the steps.
  virtual int spare_threads() const = 0;
};

/// An epoch is `begin`, perhaps `skip`, `produce`, and then `end` or `cancel`. All but `produce`
/// are called on the thread that runs the steps.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  /// The batches in the epoch begun last, or else in the first, if that is known. It serves to show
  /// progress: an epoch ends when `produce` returns.
  virtual std::optional<std::int64_t> count() const { return std::nullopt; }
  /// Kinds of batch that are known to come. They are compiled before the first epoch, and a run
  /// with checkpoints needs at least one.
  virtual std::vector<BatchType> expected() const { return {}; }

  /// A resumed run repeats bit for bit if an epoch's batches depend only on its number.
  virtual void begin(std::int64_t epoch) = 0;
  /// Passes over up to `count` batches, and says how many. The sink drops the others unwritten.
  virtual std::int64_t skip(std::int64_t /*count*/) { return 0; }
  /// Puts the epoch's batches, on a thread of its own, until `put` refuses one. What it throws
  /// reaches the caller of `fit` after the batches before it have been used.
  virtual void produce(BatchSink& sink) = 0;
  /// Every batch has been used. It may throw.
  virtual void end() {}
  /// The epoch is given up. A `produce` that waits for anything but the sink must now return.
  virtual void cancel() noexcept {}
  /// Shows a source that cannot repeat its batches, in order, each one that it had put and that no
  /// step used before the epoch was given up.
  virtual void take_back(const BatchType& /*type*/,
                         std::span<const std::span<std::byte>> /*arrays*/) {}
};

/// `memcpy`, on up to `threads` of the pool's threads if it is long enough to gain from them.
void copy_in_parallel(std::span<std::byte> to, const void* from, int threads);

/// Row `rows[i]` of `from` becomes row i of `to`, likewise.
void gather_in_parallel(std::span<std::byte> to, const void* from,
                        std::span<const std::int32_t> rows, int threads);

}  // namespace surefit
