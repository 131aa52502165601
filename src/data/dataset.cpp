#include "data/dataset.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/dtypes.h"
#include "core/errors.h"
#include "core/tensor_impl.h"
#include "data/prefetcher.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

template <class Change>
Dataset changed(const Dataset& dataset, const Change& change) {
  DatasetImpl copy = DatasetImpl::of(dataset);
  change(copy);
  return std::move(copy).handle();
}

}  // namespace

Samples samples_of(const Tensors& arrays) {
  return {arrays[0], arrays.size() > 1 ? arrays[1] : Tensor()};
}

std::vector<std::string> vocabulary_of(const Encoding& encoding) {
  const auto text =
      std::ranges::find(encoding.columns, ColumnEncoding::Kind::Text, &ColumnEncoding::kind);
  return text == encoding.columns.end() ? std::vector<std::string>() : text->values;
}

DatasetImpl DatasetImpl::make(OpenedReader opened, std::string name) {
  constexpr std::int64_t kMostSamples = std::numeric_limits<std::int32_t>::max();
  const std::int64_t size = opened.reader->size();
  if (size < 1 || size > kMostSamples) {
    fail("{}: has {} samples; expected from 1 to {}", name, size, kMostSamples);
  }
  return {.reader = opened.reader,
          .encoding = std::move(opened.encoding),
          .findings = std::move(opened.findings),
          .name = std::move(name),
          .types = opened.reader->types(),
          .time_column = std::move(opened.time_column)};
}

DatasetImpl DatasetImpl::make(const Samples& samples, std::string name) {
  Tensors arrays{samples.x};
  if (samples.y.defined()) arrays.push_back(samples.y);
  for (Tensor& array : arrays) {
    if (!array.defined() || array.rank() == 0) fail("{}: expected an axis of samples", name);
    if (array.dim(0) != samples.x.dim(0)) {
      fail("{}: x has {} rows but y has {}; they must match", name, samples.x.dim(0), array.dim(0));
    }
    array = transfer(array, Device::cpu());
  }
  DatasetImpl data = make(OpenedReader{make_memory_reader(arrays), nullptr}, std::move(name));
  data.memory->rows = {std::move(arrays), 0, data.size()};
  return data;
}

Dataset DatasetImpl::handle() && {
  return Dataset(std::make_shared<const DatasetImpl>(std::move(*this)));
}

DatasetImpl DatasetImpl::with_reader(std::shared_ptr<const Reader> other) const {
  DatasetImpl copy = *this;
  copy.reader = std::move(other);
  copy.memory = std::make_shared<Held>();
  return copy;
}

std::shared_ptr<Prefetcher> DatasetImpl::prefetcher(std::int64_t epoch) const {
  if (epoch < 0) fail("the epoch cannot be negative, got {}", epoch);
  const Batching batching{batch_size.value_or(Batching().batch_size), shuffle_seed};
  return std::make_shared<Prefetcher>(plain_source(batching), epoch, prefetch);
}

Tensor blank_unreadable(const Dataset& data, const Tensor& outputs) {
  const std::vector<std::int64_t> unreadable = data.unreadable();
  if (unreadable.empty()) return outputs;
  const Tensor floats = is_floating(outputs.dtype()) ? outputs : cast(outputs, DType::Float32);
  std::vector<float> blanks(data.size());
  for (const std::int64_t sample : unreadable) blanks[sample] = NAN;
  Shape shape(floats.rank(), 1);
  shape[0] = data.size();
  return floats + cast(Tensor::from(blanks, shape), floats.dtype());
}

std::optional<Samples> Batches::next() {
  const Tensors batch = prefetcher_->next();
  return batch.empty() ? std::nullopt : std::optional(samples_of(batch));
}

Dataset Dataset::from(const Tensor& x, const Tensor& y) {
  return DatasetImpl::make(Samples{x, y}, "the tensors").handle();
}

Dataset Dataset::shuffle(std::uint64_t seed) const {
  return changed(*this, [&](DatasetImpl& data) { data.shuffle_seed = seed; });
}

Dataset Dataset::map(Map function) const {
  if (!function) fail("map: the function is empty");
  Tensors first;
  for (const Tensor& row : impl_->read_first(1)) {
    const TensorType& type = impl_->types[first.size()];
    first.push_back(Tensor::from_bytes(row.data(), type.bytes(), type.shape, type.dtype));
  }
  const Samples tried = function(samples_of(first), 0);
  if (!tried.x.defined()) fail("map: the function gave no x");
  return changed(*this, [&](DatasetImpl& data) {
    data.mapped = true;
    data.types = {type_of(tried.x)};
    if (tried.y.defined()) data.types.push_back(type_of(tried.y));
    data.map = [before = data.map, function](const Samples& sample, std::uint64_t seed) {
      return function(before ? before(sample, mix_seeds(seed, 0)) : sample, seed);
    };
  });
}

Dataset Dataset::batch(std::int64_t size) const {
  check_batch_size(size);
  return changed(*this, [&](DatasetImpl& data) { data.batch_size = size; });
}

Dataset Dataset::cache() const { return impl_->cached({}); }

Dataset Dataset::stream() const {
  return changed(*this, [](DatasetImpl& data) { data.streamed = true; });
}

Dataset Dataset::prefetch(std::int64_t count) const {
  if (count < 1) fail("prefetch: the count must be positive, got {}", count);
  return changed(*this, [&](DatasetImpl& data) { data.prefetch = count; });
}

std::pair<Dataset, Dataset> Dataset::split(double fraction, std::uint64_t seed) const {
  return impl_->split(fraction, seed, {});
}

Batches Dataset::batches(std::int64_t epoch) const { return Batches(impl_->prefetcher(epoch)); }

std::int64_t Dataset::size() const { return impl_->size(); }
const Shape& Dataset::input_shape() const { return impl_->types[0].shape; }
const SharedEncoding& Dataset::encoding() const { return impl_->encoding; }
const std::vector<Finding>& Dataset::findings() const { return impl_->findings; }

std::string Dataset::origin(std::int64_t sample) const {
  if (sample < 0 || sample >= size()) fail("there is no sample {} among {}", sample, size());
  return impl_->reader->origin(sample);
}

NamedCells Dataset::ids(std::int64_t sample) const {
  if (sample < 0 || sample >= size()) fail("there is no sample {} among {}", sample, size());
  return impl_->reader->ids(sample);
}

std::vector<std::int64_t> Dataset::unreadable() const {
  std::vector<std::int64_t> samples;
  for (std::int64_t sample = 0; sample < size(); ++sample) {
    if (!impl_->reader->is_readable(sample)) samples.push_back(sample);
  }
  return samples;
}

std::vector<std::string> Dataset::class_names() const {
  return encoding() ? encoding()->classes : std::vector<std::string>();
}

std::vector<std::string> Dataset::vocabulary() const {
  return encoding() ? vocabulary_of(*encoding()) : std::vector<std::string>();
}

}  // namespace surefit
