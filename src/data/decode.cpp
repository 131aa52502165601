// Turns a data set's samples into rows of arrays: all at once, or batch by batch.

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "data/dataset.h"
#include "data/length_buckets.h"
#include "data/memory_budget.h"
#include "data/sparse_decode.h"
#include "data/sparse_rows.h"

namespace surefit {
namespace {

/// An input and a label.
using Destinations = std::array<std::byte*, 2>;

std::byte* bytes_of(const Tensor& tensor) { return static_cast<std::byte*>(mutable_data(tensor)); }

std::uint64_t sample_bytes(const std::vector<TensorType>& types) {
  std::uint64_t bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

std::string describe(const std::vector<TensorType>& types) {
  if (types.empty()) return "nothing";
  return to_string(types[0]) + (types.size() > 1 ? " and " + to_string(types[1]) : "");
}

class MemoryReader final : public Reader {
 public:
  MemoryReader(Rows rows, std::shared_ptr<const Reader> source)
      : rows_(std::move(rows)), source_(std::move(source)), types_(widened_row_types(rows_)) {
    for (const TensorType& type : types_) widths_.push_back(type.bytes());
  }

  std::int64_t size() const override { return rows_.count; }
  std::vector<TensorType> types() const override { return types_; }

  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    if (rows_.sparse) rows_.sparse->write(sample, arrays[0]);
    for (std::size_t i = rows_.sparse ? 1 : 0; i < types_.size(); ++i) {
      const auto* first = static_cast<const std::byte*>(rows_.arrays[i].data());
      std::copy_n(first + sample * widths_[i], widths_[i], arrays[i]);
    }
  }

  std::string origin(std::int64_t sample) const override {
    return source_ ? source_->origin(sample) : std::to_string(sample + 1);
  }
  bool is_readable(std::int64_t sample) const override {
    return !source_ || source_->is_readable(sample);
  }
  NamedCells ids(std::int64_t sample) const override {
    return source_ ? source_->ids(sample) : NamedCells();
  }
  double time(std::int64_t sample) const override { return source_ ? source_->time(sample) : 0; }
  void add_numbers(std::int64_t sample, std::span<Moments> columns) const override {
    if (source_) source_->add_numbers(sample, columns);
  }
  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override {
    return source_ ? source_->rescaled(encoding) : nullptr;
  }

 private:
  Rows rows_;  // They begin at row 0.
  std::shared_ptr<const Reader> source_;
  std::vector<TensorType> types_;
  std::vector<std::size_t> widths_;
};

/// Reads a sample, from memory if it is there, maps it, and writes it as a row of some arrays.
class RowWriter {
 public:
  explicit RowWriter(const DatasetImpl& data)
      : reader_(data.held_reader()),
        map_(data.map),
        given_(data.reader->types()),
        made_(data.types) {
    for (const TensorType& type : made_) widths_.push_back(type.bytes());
  }

  void write(std::int64_t sample, std::uint64_t epoch_seed, Destinations arrays,
             std::int64_t row) const {
    for (std::size_t i = 0; i < made_.size(); ++i) arrays[i] += row * widths_[i];
    if (!map_) return reader_->read(sample, std::span(arrays).first(made_.size()));
    const Tensors results = mapped(sample, mix_seeds(epoch_seed, sample));
    for (std::size_t i = 0; i < made_.size(); ++i) {
      copy_bytes(Device::cpu(), arrays[i], results[i].device(), results[i].data(), widths_[i]);
    }
  }

 private:
  Tensors mapped(std::int64_t sample, std::uint64_t seed) const {
    Tensors arrays;
    std::vector<std::byte*> destinations;
    for (const TensorType& type : given_) {
      destinations.push_back(bytes_of(arrays.emplace_back(uninitialized(type))));
    }
    reader_->read(sample, destinations);
    const Samples result = map_(samples_of(arrays), seed);
    arrays = {result.x, result.y};
    std::erase_if(arrays, [](const Tensor& array) { return !array.defined(); });
    std::vector<TensorType> types(arrays.size());
    std::ranges::transform(arrays, types.begin(), type_of);
    if (types != made_) {
      fail("map: the function gave {} for the sample {}, but {} for the first", describe(types),
           reader_->origin(sample), describe(made_));
    }
    return arrays;
  }

  std::shared_ptr<const Reader> reader_;
  Dataset::Map map_;
  std::vector<TensorType> given_;
  std::vector<TensorType> made_;
  std::vector<std::size_t> widths_;
};

class DatasetSource final : public OrderedSource {
 public:
  DatasetSource(const DatasetImpl& data, const Batching& batching)
      : OrderedSource(data.types, data.size(), batching), writer_(data) {}

  void begin(std::int64_t epoch) override {
    cancelled_ = false;
    OrderedSource::begin(epoch);
  }

  // No thread outlives the epoch, so a process may fork between two.
  void produce(BatchSink& sink) override {
    WorkerPool workers;
    workers_ = &workers;
    try {
      OrderedSource::produce(sink);
    } catch (const Cancelled&) {
      // The batch that was being written does not count.
    }
    workers_ = nullptr;
  }

  void cancel() noexcept override { cancelled_ = true; }

 private:
  struct Cancelled : std::exception {};

  void write(const Batch& batch, std::span<const std::span<std::byte>> arrays,
             int /*spare_threads*/) override {
    const Destinations destinations{arrays.front().data(), arrays.back().data()};
    const std::uint64_t seed = mix_seeds(batching().shuffle_seed.value_or(0), batch.pass);
    const Shard shard = batching().shard.splits(batch.size) ? batching().shard : Shard();
    const std::int64_t first = shard.first(batch.size);
    const std::int64_t count = shard.count(batch.size);
    workers_->run(count, [&](std::int64_t i) {
      if (cancelled_) throw Cancelled();
      writer_.write(batch.row(first + i), seed, destinations, first + i);
    });
    // The guards look at whole batches, so the rows of other ranks must at least be samples.
    for (const std::span<std::byte> array : arrays) {
      const std::size_t width = array.size() / batch.size;
      for (std::int64_t row = 0; row < batch.size; ++row) {
        if (row >= first && row < first + count) continue;
        std::copy_n(array.data() + (first + row % count) * width, width,
                    array.data() + row * width);
      }
    }
  }

  RowWriter writer_;
  WorkerPool* workers_ = nullptr;
  std::atomic<bool> cancelled_{false};
};

}  // namespace

std::shared_ptr<const Reader> make_memory_reader(Tensors arrays,
                                                 std::shared_ptr<const Reader> source) {
  const std::int64_t count = arrays[0].dim(0);
  return std::make_shared<MemoryReader>(Rows{std::move(arrays), 0, count}, std::move(source));
}

std::uint64_t DatasetImpl::bytes() const {
  std::uint64_t total = 0;
  const bool overflows = __builtin_mul_overflow(sample_bytes(reader->types()), size(), &total);
  return overflows ? std::numeric_limits<std::uint64_t>::max() : total;
}

Rows DatasetImpl::held_rows() const {
  const std::lock_guard lock(memory->mutex);
  return memory->rows;
}

Tensors DatasetImpl::held() const {
  const Rows rows = held_rows();
  return rows.sparse ? Tensors() : rows.arrays;
}

std::shared_ptr<const Reader> DatasetImpl::held_reader() const {
  Rows rows = held_rows();
  return rows.count == 0 ? reader : std::make_shared<MemoryReader>(std::move(rows), reader);
}

Rows DatasetImpl::hold(const Poll& poll) const {
  if (streamed) return {};
  if (Rows rows = held_rows(); rows.count > 0) return rows;
  const std::uint64_t budget = memory_budget();
  Rows rows = decode_sparse(*this, budget, poll);
  if (rows.count == 0) {
    if (bytes() > budget) return {};
    rows = {make({reader, encoding}, name).read_first(size(), poll), 0, size()};
  }
  const std::lock_guard lock(memory->mutex);
  return memory->rows = std::move(rows);
}

Tensors DatasetImpl::read_first(std::int64_t count, const Poll& poll) const {
  Tensors arrays;
  for (const TensorType& type : types) arrays.push_back(uninitialized(stacked(type, count)));
  const Destinations destinations{bytes_of(arrays.front()), bytes_of(arrays.back())};
  const RowWriter writer(*this);
  const std::uint64_t seed = mix_seeds(shuffle_seed.value_or(0), 0);
  WorkerPool().run(
      count, [&](std::int64_t sample) { writer.write(sample, seed, destinations, sample); }, poll);
  return arrays;
}

Samples DatasetImpl::probe() const {
  constexpr std::uint64_t kMostBytes = 1 << 20;
  constexpr std::int64_t kMostSamples = 256;
  if (const Tensors arrays = held(); !map && !arrays.empty()) return samples_of(arrays);
  const auto fitting = static_cast<std::int64_t>(kMostBytes / (sample_bytes(types) + 1) + 1);
  return samples_of(read_first(std::min({size(), fitting, kMostSamples})));
}

Dataset DatasetImpl::cached(const Poll& poll) const {
  Rows rows = map ? Rows() : held_rows();
  if (rows.count == 0 && !map) rows = decode_sparse(*this, memory_budget(), poll);
  if (rows.count == 0) {
    const std::uint64_t budget = memory_budget();
    if (sample_bytes(types) > budget / size()) {
      fail(
          "{}: cannot be cached: {} samples of {} bytes are more than the {} MiB that data may "
          "take; leave out cache(), or set SUREFIT_DATA_MIB",
          name, size(), sample_bytes(types), budget >> 20);
    }
    rows = {read_first(size(), poll), 0, size()};
  }
  DatasetImpl copy = with_reader(std::make_shared<MemoryReader>(rows, reader));
  copy.memory->rows = std::move(rows);
  copy.is_mapped_in_cache = mapped;
  copy.map = nullptr;
  copy.streamed = false;
  return std::move(copy).handle();
}

std::shared_ptr<BatchSource> DatasetImpl::source(const Batching& batching) const {
  return is_bucketed(*this) ? bucketed_source(*this, batching) : plain_source(batching);
}

std::shared_ptr<BatchSource> DatasetImpl::plain_source(const Batching& batching) const {
  return std::make_shared<DatasetSource>(*this, batching);
}

}  // namespace surefit
