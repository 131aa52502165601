#include "train/guards/tap.h"

#include <algorithm>
#include <utility>

#include "core/tensor_impl.h"

namespace surefit::guards {
namespace {

constexpr std::int64_t kSampleRows = 2048;
constexpr std::size_t kSampleBytes = std::size_t{4} << 20;
constexpr std::size_t kSmallBytes = std::size_t{8} << 10;
constexpr std::size_t kLatestBytes = std::size_t{32} << 20;
constexpr std::size_t kLatestBatches = 16384;

std::size_t bytes_of(const Tensors& batch) {
  std::size_t bytes = 0;
  for (const Tensor& array : batch) bytes += array.defined() ? type_of(array).bytes() : 0;
  return bytes;
}

/// The rows of the parts that are like those of the first.
Tensor joined(Tensors parts) {
  if (parts[0].rank() == 0 || parts[0].size() == 0) return {};
  const TensorType row = row_types({parts[0]})[0];
  std::erase_if(parts, [&](const Tensor& part) {
    return part.rank() == 0 || part.size() == 0 || row_types({part})[0] != row;
  });
  std::int64_t rows = 0;
  for (const Tensor& part : parts) rows += part.dim(0);
  Tensor whole = uninitialized(stacked(row, rows));
  auto* next = static_cast<std::byte*>(mutable_data(whole));
  for (const Tensor& part : parts)
    next = std::copy_n(static_cast<const std::byte*>(part.data()), type_of(part).bytes(), next);
  return whole;
}

class TappedSource final : public BatchSource, private BatchSink {
 public:
  TappedSource(std::shared_ptr<BatchSource> source, std::shared_ptr<Tap> tap)
      : source_(std::move(source)), tap_(std::move(tap)) {}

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
      tap_->add(next_, type, arrays);
    });
    ++next_.step;
    return wanted;
  }
  bool await_demand() override { return sink_->await_demand(); }
  int spare_threads() const override { return sink_->spare_threads(); }

  std::shared_ptr<BatchSource> source_;
  std::shared_ptr<Tap> tap_;
  BatchSink* sink_ = nullptr;
  Moment next_;
};

}  // namespace

void Tap::add(Moment moment, const BatchType& type, std::span<const std::span<std::byte>> arrays) {
  // The allowance covers the first steps, which is where most runs that diverge do so.
  constexpr double kAllowance = 0.02;
  constexpr double kShare = 0.02;
  const std::lock_guard lock(mutex_);
  if (!first_type_) first_type_ = type;
  const bool affordable = seconds_copying_ < kAllowance + kShare * age_.seconds();
  const Stopwatch watch;
  Tensors batch(type.size());
  for (std::size_t i = 0; i < type.size(); ++i) {
    const std::size_t bytes = arrays[i].size();
    if (!sampling_ && bytes > (whole_ && affordable ? kLatestBytes : kSmallBytes)) continue;
    batch[i] = uninitialized(type[i]);
    std::ranges::copy(arrays[i], static_cast<std::byte*>(mutable_data(batch[i])));
  }
  if (sampling_ && !type.empty() && sample_.emplace(moment, batch).second) {
    sampled_rows_ += type[0].shape.empty() ? 1 : type[0].shape[0];
    sampled_bytes_ += bytes_of(batch);
    sampling_ = sampled_rows_ < kSampleRows && sampled_bytes_ < kSampleBytes;
  }
  if (latest_.emplace(moment, batch).second) latest_bytes_ += bytes_of(batch);
  while (latest_bytes_ > kLatestBytes || latest_.size() > kLatestBatches) drop_oldest();
  seconds_copying_ += watch.seconds();
}

void Tap::drop_oldest() {
  latest_bytes_ -= bytes_of(latest_.begin()->second);
  latest_.erase(latest_.begin());
}

void Tap::forget_before(Moment moment) {
  const std::lock_guard lock(mutex_);
  while (!latest_.empty() && latest_.begin()->first < moment) drop_oldest();
}

std::optional<BatchType> Tap::first_type() const {
  const std::lock_guard lock(mutex_);
  return first_type_;
}

bool Tap::has_full_sample() const {
  const std::lock_guard lock(mutex_);
  return !sampling_;
}

DataSample Tap::take_sample() {
  const std::lock_guard lock(mutex_);
  sampling_ = false;
  const std::map<Moment, Tensors> batches = std::exchange(sample_, {});
  DataSample sample{.streamed = true};
  for (std::size_t i = 0; !batches.empty() && i < batches.begin()->second.size(); ++i) {
    Tensors parts;
    for (const auto& [moment, batch] : batches) {
      if (i < batch.size()) parts.push_back(batch[i]);
    }
    const Tensor whole = joined(std::move(parts));
    sample.arrays.push_back(whole.defined() ? sample_of(whole, 0, whole.dim(0)) : Sample());
  }
  return sample;
}

std::map<Moment, Tensors> Tap::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

std::shared_ptr<BatchSource> tapped(std::shared_ptr<BatchSource> source, std::shared_ptr<Tap> tap) {
  return std::make_shared<TappedSource>(std::move(source), std::move(tap));
}

}  // namespace surefit::guards
