// Holds a part of a data set out, for validation.

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <utility>

#include "data/dataset.h"

namespace surefit {
namespace {

using Indices = std::vector<std::int32_t>;

class SubsetReader final : public Reader {
 public:
  SubsetReader(std::shared_ptr<const Reader> whole, Indices samples)
      : whole_(std::move(whole)), samples_(std::move(samples)) {}

  std::int64_t size() const override { return std::ssize(samples_); }
  std::vector<TensorType> types() const override { return whole_->types(); }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    whole_->read(samples_[sample], arrays);
  }
  std::string origin(std::int64_t sample) const override {
    return whole_->origin(samples_[sample]);
  }
  std::optional<std::int32_t> known_class(std::int64_t sample) const override {
    return whole_->known_class(samples_[sample]);
  }

 private:
  std::shared_ptr<const Reader> whole_;
  Indices samples_;
};

/// Each sample's class, or zeros if the labels are not classes.
Indices classes_of(const Reader& reader, const Encoding& encoding, const Poll& poll) {
  constexpr std::int64_t kRun = 16;  // Samples that share a buffer for their inputs.
  const std::vector<TensorType> types = reader.types();
  Indices classes(reader.size());
  if (encoding.classes.empty() || types.size() < 2 || types[1] != TensorType{{}, DType::Int32}) {
    return classes;
  }
  const auto read_run = [&](std::int64_t run) {
    std::vector<std::byte> input;
    for (std::int64_t i = run * kRun; i < std::min((run + 1) * kRun, reader.size()); ++i) {
      if (const auto known = reader.known_class(i)) {
        classes[i] = *known;
      } else {
        input.resize(types[0].bytes());
        reader.read(i, std::array{input.data(), reinterpret_cast<std::byte*>(&classes[i])});
      }
    }
  };
  Crew().run(ceil_div(reader.size(), kRun), read_run, poll);
  return classes;
}

/// Lines the samples up by class, at random within each, and takes `count` at even distances. So
/// each class gives its share, to within one sample.
std::vector<bool> stratified_sample(const Indices& classes, std::int64_t count,
                                    std::uint64_t seed) {
  Indices line(classes.size());
  std::iota(line.begin(), line.end(), 0);
  std::ranges::sort(line, {},
                    [&](std::int32_t i) { return std::pair(classes[i], mix_seeds(seed, i)); });
  std::vector<bool> taken(line.size());
  for (std::int64_t i = 0; i < count; ++i) {
    taken[line[(2 * i + 1) * line.size() / (2 * count)]] = true;
  }
  return taken;
}

}  // namespace

std::pair<Dataset, Dataset> DatasetImpl::split(double fraction, std::uint64_t seed,
                                               const Poll& poll) const {
  const std::int64_t kept = rows_kept(size(), fraction);
  const Tensors arrays = held();
  const auto whole = arrays.empty() ? reader : make_memory_reader(arrays, reader);
  std::vector<bool> taken(kept, false);
  taken.resize(size(), true);
  if (encoding) taken = stratified_sample(classes_of(*whole, *encoding, poll), size() - kept, seed);

  std::array<Indices, 2> parts;
  for (std::int32_t i = 0; i < size(); ++i) parts[taken[i] ? 1 : 0].push_back(i);
  DatasetImpl held_out = with_reader(std::make_shared<SubsetReader>(whole, std::move(parts[1])));
  held_out.findings.clear();
  return {with_reader(std::make_shared<SubsetReader>(whole, std::move(parts[0]))).handle(),
          std::move(held_out).handle()};
}

}  // namespace surefit
