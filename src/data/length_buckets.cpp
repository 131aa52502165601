#include "data/length_buckets.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <numeric>
#include <utility>

#include "core/tensor_impl.h"
#include "io/word_pieces.h"

namespace surefit {
namespace {

using Indices = std::vector<std::int32_t>;

/// Reads samples, padded to the Encoding's full length.
class IdReader {
 public:
  explicit IdReader(const DatasetImpl& data)
      : reader_(data.reader), ids_(data.types[0].size()), arrays_(data.types.size()) {}

  /// A class or an amount has four bytes.
  const std::int32_t& label() const { return label_; }
  const Indices& read(std::int64_t sample) {
    const std::array destinations{reinterpret_cast<std::byte*>(ids_.data()),
                                  reinterpret_cast<std::byte*>(&label_)};
    reader_->read(sample, std::span(destinations).first(arrays_));
    return ids_;
  }

 private:
  std::shared_ptr<const Reader> reader_;
  Indices ids_;
  std::int32_t label_ = 0;
  std::size_t arrays_;
};

/// The length of each sample's bucket.
Indices buckets_of(const DatasetImpl& data) {
  const std::lock_guard lock(data.memory->mutex);
  if (!data.memory->buckets.empty()) return data.memory->buckets;
  const std::int32_t padding = data.encoding->word_pieces->id_of(WordPieces::Padding);
  IdReader reader(data);
  Indices lengths(data.size());
  for (std::int64_t sample = 0; sample < data.size(); ++sample) {
    const Indices& ids = reader.read(sample);
    const auto last =
        std::find_if(ids.rbegin(), ids.rend(), [&](auto id) { return id != padding; });
    lengths[sample] = static_cast<std::int32_t>(ids.rend() - last);
  }
  const Indices buckets = choose_buckets(lengths, static_cast<std::int32_t>(data.types[0].size()));
  for (std::int32_t& length : lengths) length = *std::ranges::lower_bound(buckets, length);
  return data.memory->buckets = std::move(lengths);
}

Indices first_numbers(std::int64_t count) {
  Indices numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// So the short batch, which needs a plan of its own, is also of the shortest texts.
Indices longest_first(Indices samples, const Indices& buckets) {
  std::ranges::stable_sort(samples, std::greater(), [&](std::int32_t i) { return buckets[i]; });
  return samples;
}

class BucketedSource final : public OrderedSource {
 public:
  BucketedSource(const DatasetImpl& data, const Batching& batching)
      : OrderedSource(data.types, data.size(), batching),
        reader_(data),
        buckets_(buckets_of(data)) {}

  std::vector<BatchType> expected() const override {
    const Indices order = longest_first(first_numbers(std::ssize(buckets_)), buckets_);
    std::vector<BatchType> types;
    for (std::int64_t first = 0; first < std::ssize(order); first += batching().batch_size) {
      const std::int64_t size = std::min(batching().batch_size, std::ssize(order) - first);
      BatchType type = batch_type({0, first, size, std::span(order).subspan(first, size)});
      if (types.empty() || types.back() != type) types.push_back(std::move(type));
    }
    return types;
  }

 private:
  void arrange(Indices& order, std::int64_t pass) const override {
    order = longest_first(order.empty() ? first_numbers(std::ssize(buckets_)) : order, buckets_);
    if (!batching().shuffle_seed) return;
    const std::int64_t size = batching().batch_size;
    const std::uint64_t seed = mix_seeds(*batching().shuffle_seed, pass);
    Indices batches = first_numbers(std::ssize(order) / size);
    std::ranges::sort(batches, {}, [&](std::int32_t batch) { return mix_seeds(seed, batch); });
    const Indices sorted = order;
    auto next = order.begin();
    for (const std::int32_t batch : batches)
      next = std::copy_n(sorted.begin() + batch * size, size, next);
  }

  BatchType batch_type(const Batch& batch) const override {
    BatchType type = OrderedSource::batch_type(batch);
    type[0].shape[1] = buckets_[batch.row(0)];
    return type;
  }

  void write(const Batch& batch, std::span<const std::span<std::byte>> arrays,
             int /*spare_threads*/) override {
    constexpr std::size_t kLabel = sizeof(std::int32_t);
    const std::size_t width = arrays[0].size() / batch.size;
    for (std::int64_t i = 0; i < batch.size; ++i) {
      std::memcpy(&arrays[0][i * width], reader_.read(batch.row(i)).data(), width);
      if (arrays.size() > 1) std::memcpy(&arrays[1][i * kLabel], &reader_.label(), kLabel);
    }
  }

  IdReader reader_;
  Indices buckets_;
};

}  // namespace

Indices choose_buckets(std::span<const std::int32_t> lengths, std::int32_t limit) {
  constexpr std::int64_t kMultiple = 16;
  constexpr double kWorthwhile = 0.95;
  std::map<std::int32_t, std::int64_t> counts;
  for (const std::int32_t length : lengths)
    ++counts[static_cast<int>(
        std::min<std::int64_t>(round_up(std::max(length, 1), kMultiple), limit))];

  /// The best buckets for the samples up to some length.
  struct Choice {
    std::int64_t samples = 0;
    std::int64_t steps = 0;
    Indices buckets;
  };
  std::vector<Choice> best;
  for (const auto& [length, count] : counts) {
    const std::int64_t samples = count + (best.empty() ? 0 : best.back().samples);
    best.push_back({samples, samples * length, {length}});
  }
  for (std::int64_t allowed = 2; allowed <= kMostBuckets; ++allowed) {
    std::vector<Choice> next = best;
    for (std::size_t i = 0; i < next.size(); ++i) {
      const std::int32_t length = next[i].buckets.back();
      for (const Choice& below : std::span(best).first(i)) {
        const std::int64_t steps = below.steps + (next[i].samples - below.samples) * length;
        if (steps >= next[i].steps) continue;
        next[i] = {next[i].samples, steps, below.buckets};
        next[i].buckets.push_back(length);
      }
    }
    if (static_cast<double>(next.back().steps) >
        kWorthwhile * static_cast<double>(best.back().steps))
      break;
    best = std::move(next);
  }
  return best.back().buckets;
}

bool is_bucketed(const DatasetImpl& data) {
  return data.encoding && data.encoding->word_pieces && !data.mapped;
}

std::shared_ptr<BatchSource> bucketed_source(const DatasetImpl& data, const Batching& batching) {
  return std::make_shared<BucketedSource>(data, batching);
}

Tensor in_sample_order(const DatasetImpl& data, const Tensor& rows) {
  Tensor result = uninitialized(type_of(rows));
  const std::size_t width = type_of(rows).bytes() / data.size();
  const auto* row = static_cast<const std::byte*>(rows.data());
  for (const std::int32_t sample : longest_first(first_numbers(data.size()), buckets_of(data))) {
    std::copy_n(row, width, static_cast<std::byte*>(mutable_data(result)) + sample * width);
    row += width;
  }
  return result;
}

}  // namespace surefit
