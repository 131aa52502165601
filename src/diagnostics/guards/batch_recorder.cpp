#include "diagnostics/guards/batch_recorder.h"

#include <algorithm>
#include <utility>

#include "core/tensor_impl.h"

namespace surefit::guards {
namespace {

constexpr std::int64_t kSampleRows = 2048;
constexpr std::size_t kSampleBytes = std::size_t{4} << 20;
constexpr std::size_t kSmallBytes = std::size_t{8} << 10;
constexpr std::size_t kCollectedBytes = std::size_t{16} << 20;
constexpr std::size_t kBytesOfAnEntry = 512;
constexpr std::size_t kLatestBytes = std::size_t{32} << 20;
constexpr std::size_t kLatestBatches = 16384;

std::size_t bytes_of(const Tensors& batch) {
  std::size_t bytes = 0;
  for (const Tensor& array : batch) bytes += array.defined() ? type_of(array).bytes() : 0;
  return bytes;
}

/// Undefined unless all parts have rows of one type.
Tensor joined(const Tensors& parts) {
  if (std::ranges::any_of(parts, [](const Tensor& part) { return row_width(part) == 0; }))
    return {};
  const TensorType row = row_types({parts[0]})[0];
  std::int64_t rows = 0;
  for (const Tensor& part : parts) {
    if (row_types({part})[0] != row) return {};
    rows += part.dim(0);
  }
  Tensor whole = uninitialized(stacked(row, rows));
  auto* next = static_cast<std::byte*>(mutable_data(whole));
  for (const Tensor& part : parts)
    next = std::copy_n(static_cast<const std::byte*>(part.data()), type_of(part).bytes(), next);
  return whole;
}

Rows rows_of(const std::map<Moment, Tensors>& batches) {
  Rows rows;
  for (std::size_t i = 0; !batches.empty() && i < batches.begin()->second.size(); ++i) {
    Tensors parts;
    for (const auto& [moment, batch] : batches)
      parts.push_back(i < batch.size() ? batch[i] : Tensor());
    const Tensor whole = joined(parts);
    if (whole.defined() && rows.count == 0) rows.count = whole.dim(0);
    rows.arrays.push_back(whole.defined() && whole.dim(0) == rows.count ? whole : Tensor());
  }
  return rows;
}

/// The batches that are like the first in all but their number of rows.
std::map<Moment, Tensors> like_the_first(std::map<Moment, Tensors> batches) {
  const auto shapes_of = [](const Tensors& batch) {
    std::vector<TensorType> types;
    for (const Tensor& array : batch) {
      types.push_back(type_of(array));
      if (array.rank() > 0) types.back().shape[0] = 0;
    }
    return types;
  };
  if (batches.empty()) return batches;
  const std::vector<TensorType> first = shapes_of(batches.begin()->second);
  std::erase_if(batches, [&](const auto& entry) { return shapes_of(entry.second) != first; });
  return batches;
}

class RecordedSource final : public BatchSource, private BatchSink {
 public:
  RecordedSource(std::shared_ptr<BatchSource> source, std::shared_ptr<BatchRecorder> recorder)
      : source_(std::move(source)), recorder_(std::move(recorder)) {}

  std::optional<std::int64_t> count() const override { return source_->count(); }
  std::vector<BatchType> expected() const override { return source_->expected(); }
  void begin(std::int64_t epoch) override {
    next_ = {epoch, 0};
    source_->begin(epoch);
  }
  std::int64_t skip(std::int64_t steps) override { return next_.step = source_->skip(steps); }
  void produce(BatchSink& sink) override {
    sink_ = &sink;
    source_->produce(*this);
  }
  void end() override { source_->end(); }
  void cancel() noexcept override { source_->cancel(); }
  void take_back(const BatchType& type, std::span<const std::span<std::byte>> arrays) override {
    source_->take_back(type, arrays);
  }

 private:
  bool put(const BatchType& type, const Writer& write) override {
    const bool wanted = sink_->put(type, [&](std::span<const std::span<std::byte>> arrays) {
      write(arrays);
      recorder_->add(next_, type, arrays);
    });
    ++next_.step;
    return wanted;
  }
  bool await_demand() override { return sink_->await_demand(); }
  int spare_threads() const override { return sink_->spare_threads(); }

  std::shared_ptr<BatchSource> source_;
  std::shared_ptr<BatchRecorder> recorder_;
  BatchSink* sink_ = nullptr;
  Moment next_;
};

}  // namespace

void BatchRecorder::add(Moment moment, const BatchType& type,
                        std::span<const std::span<std::byte>> arrays) {
  // The allowance covers the first steps, which is where most runs that diverge do so.
  constexpr double kAllowance = 0.02;
  constexpr double kShare = 0.02;
  const std::lock_guard lock(mutex_);
  if (!first_type_) first_type_ = type;
  if (!first_epoch_) first_epoch_ = moment.epoch;
  collecting_ = collecting_ && moment.epoch == first_epoch_;
  if (collecting_ && !type.empty() && !type[0].shape.empty()) first_epoch_rows_ += type[0].shape[0];
  const bool collects = collecting_ && collected_bytes_ <= kCollectedBytes;
  if (!sampling_ && !collects && kept_ == Latest::None) return;
  const bool affordable = seconds_copying_ < kAllowance + kShare * age_.seconds();
  const Stopwatch watch;
  Tensors batch(type.size());
  for (std::size_t i = 0; i < type.size(); ++i) {
    const std::size_t bytes = arrays[i].size();
    if (!sampling_ && bytes > (kept_ == Latest::Whole && affordable ? kLatestBytes : kSmallBytes))
      continue;
    batch[i] = uninitialized(type[i]);
    std::ranges::copy(arrays[i], static_cast<std::byte*>(mutable_data(batch[i])));
  }
  if (sampling_ && !type.empty() && sample_.emplace(moment, batch).second) {
    sampled_rows_ += type[0].shape.empty() ? 1 : type[0].shape[0];
    sampled_bytes_ += bytes_of(batch);
    sampling_ = sampled_rows_ < kSampleRows && sampled_bytes_ < kSampleBytes;
  }
  if (collects) {
    Tensors& small = collected_[moment] = batch;
    for (std::size_t i = 0; i < small.size(); ++i) {
      if (arrays[i].size() > kSmallBytes) small[i] = {};
    }
    collected_bytes_ += bytes_of(small) + kBytesOfAnEntry;
  }
  if (kept_ != Latest::None && latest_.emplace(moment, batch).second)
    latest_bytes_ += bytes_of(batch);
  while (latest_bytes_ > kLatestBytes || latest_.size() > kLatestBatches) drop_oldest();
  seconds_copying_ += watch.seconds();
}

void BatchRecorder::drop_oldest() {
  latest_bytes_ -= bytes_of(latest_.begin()->second);
  latest_.erase(latest_.begin());
}

void BatchRecorder::forget_before(Moment moment) {
  const std::lock_guard lock(mutex_);
  while (!latest_.empty() && latest_.begin()->first < moment) drop_oldest();
}

std::optional<BatchType> BatchRecorder::first_type() const {
  const std::lock_guard lock(mutex_);
  return first_type_;
}

bool BatchRecorder::has_full_sample() const {
  const std::lock_guard lock(mutex_);
  return !sampling_;
}

Rows BatchRecorder::take_sample() {
  const std::lock_guard lock(mutex_);
  sampling_ = false;
  return rows_of(like_the_first(std::exchange(sample_, {})));
}

Rows BatchRecorder::take_first_epoch() {
  const std::lock_guard lock(mutex_);
  collecting_ = false;
  const std::map<Moment, Tensors> batches = std::exchange(collected_, {});
  return collected_bytes_ > kCollectedBytes ? Rows() : rows_of(batches);
}

std::int64_t BatchRecorder::first_epoch_rows() const {
  const std::lock_guard lock(mutex_);
  return first_epoch_rows_;
}

std::map<Moment, Tensors> BatchRecorder::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

std::shared_ptr<BatchSource> recorded(std::shared_ptr<BatchSource> source,
                                      std::shared_ptr<BatchRecorder> recorder) {
  return std::make_shared<RecordedSource>(std::move(source), std::move(recorder));
}

Phase recorded(Phase phase, const std::shared_ptr<BatchRecorder>& recorder) {
  if (phase.source) {
    phase.source = recorded(phase.source, recorder);
  } else if (phase.batched) {
    phase.batched = [make = phase.batched, recorder](const Batching& batching) {
      return recorded(make(batching), recorder);
    };
  }
  return phase;
}

}  // namespace surefit::guards
