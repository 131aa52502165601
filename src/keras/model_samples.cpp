#include "keras/model_samples.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/dataset.h"
#include "data/holdout.h"
#include "data/subset_reader.h"
#include "surefit/ops.h"

namespace surefit {

Dataset subset_of(const Dataset& data, std::vector<std::int32_t> samples) {
  const DatasetImpl& whole = DatasetImpl::of(data);
  DatasetImpl part = std::ssize(samples) == whole.size()
                         ? whole
                         : whole.with_reader(std::make_shared<SubsetReader>(whole.held_reader(),
                                                                            std::move(samples)));
  part.findings.clear();
  return std::move(part).handle();
}

Dataset sample_of(const Dataset& data, std::int64_t most) {
  std::vector<std::int32_t> samples(std::min(most, data.size()));
  const std::int64_t count = std::ssize(samples);
  // One from each of `count` stretches, so that no period of the rows is followed.
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t first = i * data.size() / count;
    const std::int64_t length = (i + 1) * data.size() / count - first;
    samples[i] = static_cast<std::int32_t>(first + mix_seeds(0, i) % length);
  }
  return subset_of(data, std::move(samples));
}

std::vector<float> labels_of(const Dataset& data) {
  const DatasetImpl& impl = DatasetImpl::of(data);
  if (const Rows rows = impl.held_rows(); rows.arrays.size() == 2)
    return slice(rows.arrays[1], {{rows.first, rows.first + rows.count}}).to_vector<float>();
  std::vector<float> labels;
  for (std::int64_t i = 0; i < impl.size(); ++i) {
    const std::optional<std::int32_t> known = impl.reader->known_class(i);
    if (!known) break;
    labels.push_back(static_cast<float>(*known));
  }
  if (std::ssize(labels) == impl.size()) return labels;
  labels.clear();
  constexpr std::int64_t kBytesInABatch = 1 << 22;
  const auto bytes = std::max<std::int64_t>(static_cast<std::int64_t>(impl.types[0].bytes()), 64);
  for (const Samples& batch : data.batch(1 + kBytesInABatch / bytes).batches()) {
    const std::vector<float> more = batch.y.to_vector<float>();
    labels.insert(labels.end(), more.begin(), more.end());
  }
  return labels;
}

std::pair<Dataset, Dataset> shuffled_split(const Dataset& data, double fraction) {
  const DatasetImpl& impl = DatasetImpl::of(data);
  if (impl.is_of_files()) return data.split(fraction);
  std::vector<std::int32_t> classes(data.size());
  if (element_count(impl.types.at(1).shape) == 1) {
    const std::vector<float> labels = labels_of(data);
    const auto is_class = [](float y) { return std::abs(y) < 1e6 && y == std::floor(y); };
    if (std::ranges::all_of(labels, is_class))
      std::ranges::transform(labels, classes.begin(), [](float y) { return static_cast<int>(y); });
  }
  const std::vector<bool> taken = stratified_holdout(classes, fraction);
  std::array<std::vector<std::int32_t>, 2> parts;
  for (std::int32_t i = 0; i < data.size(); ++i) parts[taken[i] ? 1 : 0].push_back(i);
  return {subset_of(data, std::move(parts[0])), subset_of(data, std::move(parts[1]))};
}

}  // namespace surefit
