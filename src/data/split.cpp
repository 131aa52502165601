// Holds a part of a data set out, for validation.

#include <algorithm>
#include <array>
#include <utility>

#include "data/dataset.h"
#include "data/rescaling.h"
#include "data/subset_reader.h"

namespace surefit {
namespace {

using Indices = std::vector<std::int32_t>;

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
  WorkerPool().run(ceil_div(reader.size(), kRun), read_run, poll);
  return classes;
}

}  // namespace

std::pair<Dataset, Dataset> DatasetImpl::split(double fraction, std::uint64_t seed,
                                               const Poll& poll) const {
  const std::shared_ptr<const Reader> whole = held_reader();
  std::vector<bool> taken(rows_kept(size(), fraction), false);
  taken.resize(size(), true);
  if (!time_column.empty()) {
    std::vector<double> times(size());
    for (std::int64_t i = 0; i < size(); ++i) times[i] = whole->time(i);
    taken = latest_holdout(times, fraction);
  } else if (is_of_files()) {
    taken = stratified_holdout(classes_of(*whole, *encoding, poll), fraction, seed);
  }

  std::array<Indices, 2> parts;
  for (std::int32_t i = 0; i < size(); ++i) parts[taken[i] ? 1 : 0].push_back(i);
  DatasetImpl kept = with_reader(std::make_shared<SubsetReader>(whole, std::move(parts[0])));
  DatasetImpl held_out = with_reader(std::make_shared<SubsetReader>(whole, std::move(parts[1])));
  held_out.findings.clear();
  held_out.learnt = Learnt::Nothing;
  if (learnt != Learnt::Nothing && encoding->has(ColumnEncoding::Kind::Number) &&
      !is_mapped_in_cache) {
    const auto own = std::make_shared<Encoding>(
        with_numbers_of(*kept.reader, *encoding, learnt == Learnt::Standardization, poll));
    own->whole = encoding;
    kept = rescaled(kept, own);
    held_out = rescaled(held_out, own);
  }
  return {std::move(kept).handle(), std::move(held_out).handle()};
}

}  // namespace surefit
