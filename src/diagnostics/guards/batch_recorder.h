#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/stopwatch.h"
#include "diagnostics/guards/rules.h"

namespace surefit::guards {

/// The moment before a step. Both count from 0.
struct Moment {
  std::int64_t epoch = 0;
  std::int64_t step = 0;

  auto operator<=>(const Moment&) const = default;
};

/// Keeps copies of streamed batches: the first ones as a sample of the data, and the latest ones in
/// case a step goes wrong. The source's thread adds them, and the loop's thread reads them.
class BatchRecorder {
 public:
  /// How much of the latest batches is kept. `Small` keeps only small arrays, such as labels.
  /// `Whole` keeps the others too, for as long as copying them takes under 2% of the time.
  enum class Latest { None, Small, Whole };

  explicit BatchRecorder(Latest kept) : kept_(kept) {}

  void add(Moment moment, const BatchType& type, std::span<const std::span<std::byte>> arrays);
  void forget_before(Moment moment);

  std::optional<BatchType> first_type() const;
  bool has_full_sample() const;
  /// Joins the first batches that have the type of the very first one, and stops sampling.
  Rows take_sample();
  /// The small arrays of the whole first epoch, or none if it was too long. An array that was not
  /// kept, or that changes its shape, is undefined.
  Rows take_first_epoch();
  std::int64_t first_epoch_rows() const;
  /// An array that was not kept is undefined.
  std::map<Moment, Tensors> latest() const;

 private:
  void drop_oldest();

  Latest kept_;
  mutable std::mutex mutex_;
  std::optional<BatchType> first_type_;
  bool sampling_ = true;
  std::map<Moment, Tensors> sample_;
  std::int64_t sampled_rows_ = 0;
  std::size_t sampled_bytes_ = 0;
  std::optional<std::int64_t> first_epoch_;
  bool collecting_ = true;
  std::map<Moment, Tensors> collected_;
  std::size_t collected_bytes_ = 0;
  std::int64_t first_epoch_rows_ = 0;
  std::map<Moment, Tensors> latest_;
  std::size_t latest_bytes_ = 0;
  Stopwatch age_;
  double seconds_copying_ = 0;
};

/// Wraps a source, so that `recorder` sees each of its batches.
std::shared_ptr<BatchSource> recorded(std::shared_ptr<BatchSource> source,
                                      std::shared_ptr<BatchRecorder> recorder);
/// Wraps a phase's source likewise. A phase that is not streamed comes back unchanged.
Phase recorded(Phase phase, const std::shared_ptr<BatchRecorder>& recorder);

}  // namespace surefit::guards
