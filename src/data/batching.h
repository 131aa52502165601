#pragma once

// The order in which rows become batches, wherever they lie.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/ranks.h"
#include "data/batch_source.h"
#include "data/holdout.h"

namespace surefit {

/// How rows become epochs of batches.
struct Batching {
  std::int64_t batch_size = 32;
  /// Each pass over the rows has an order that depends only on this and on the pass's number.
  /// Without it the rows are taken in order.
  std::optional<std::uint64_t> shuffle_seed{};
  /// With this, as in Keras, an epoch goes on where the last one ended, and is short if the pass
  /// ends first.
  std::optional<std::int64_t> steps_per_epoch{};
  std::int64_t first_epoch = 0;  ///< It begins a pass, of the same number.
  /// The rows of each batch that this process trains on. A source may put any rows for the others.
  Shard shard{};

  /// An epoch's part of a pass, in batches.
  struct Span {
    std::int64_t pass = 0;
    std::int64_t first = 0;
    std::int64_t count = 0;
  };
  /// Throws unless the sizes are positive.
  Span span_of(std::int64_t epoch, std::int64_t rows) const;
};

/// Throws unless the size is positive.
void check_batch_size(std::int64_t batch_size);

/// The type of `count` such rows.
TensorType stacked(TensorType row, std::int64_t count);

/// The type of one row of each array.
std::vector<TensorType> row_types(const Tensors& arrays);

/// The batches that a resident runner would take from this many rows.
class OrderedSource : public BatchSource {
 public:
  std::optional<std::int64_t> count() const final { return span_.count; }
  std::vector<BatchType> expected() const override;
  void begin(std::int64_t epoch) override;
  std::int64_t skip(std::int64_t count) final { return skipped_ = count; }
  void produce(BatchSink& sink) override;

 protected:
  struct Batch {
    std::int64_t pass;
    std::int64_t first;  ///< Its place in the pass.
    std::int64_t size;
    std::span<const std::int32_t> shuffled;  ///< Its rows. Empty if they are taken in order.

    std::int64_t row(std::int64_t i) const { return shuffled.empty() ? first + i : shuffled[i]; }
  };

  OrderedSource(std::vector<TensorType> row, std::int64_t rows, const Batching& batching);

  const Batching& batching() const { return batching_; }
  /// May reorder a pass's rows. They are empty if they are to be taken in order.
  virtual void arrange(std::vector<std::int32_t>& /*order*/, std::int64_t /*pass*/) const {}
  virtual BatchType batch_type(const Batch& batch) const { return type_for(batch.size); }
  virtual void write(const Batch& batch, std::span<const std::span<std::byte>> arrays,
                     int spare_threads) = 0;

 private:
  BatchType type_for(std::int64_t size) const;

  std::vector<TensorType> row_types_;
  std::int64_t rows_;
  Batching batching_;
  Batching::Span span_;
  std::int64_t skipped_ = 0;
  std::vector<std::int32_t> order_;
};

}  // namespace surefit
