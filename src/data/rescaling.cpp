#include "data/rescaling.h"

#include <algorithm>
#include <utility>

#include "io/encoding_file.h"

namespace surefit {
namespace {

bool stems_from(const Encoding& part, const SharedEncoding& whole) {
  return part.whole && (part.whole == whole || stems_from(*part.whole, whole));
}

bool have_same_scaling(const Encoding& a, const Encoding& b) {
  const auto same = [](const ColumnEncoding& x, const ColumnEncoding& y) {
    return x.mean == y.mean && x.shift == y.shift && x.scale == y.scale;
  };
  return a.pixels == b.pixels && std::ranges::equal(a.columns, b.columns, same);
}

/// So that no split learns anything anew.
Dataset settled_on(const DatasetImpl& data, const SharedEncoding& encoding) {
  DatasetImpl copy = rescaled(data, encoding);
  copy.learnt = Learnt::Nothing;
  return std::move(copy).handle();
}

}  // namespace

Encoding with_numbers_of(const Reader& reader, Encoding encoding, bool standardize,
                         const Poll& poll) {
  constexpr std::int64_t kSamplesBetweenPolls = 4096;
  std::vector<Moments> moments(encoding.columns.size());
  for (std::int64_t sample = 0; sample < reader.size(); ++sample) {
    if (poll && sample % kSamplesBetweenPolls == 0) poll();
    reader.add_numbers(sample, moments);
  }
  for (std::size_t i = 0; i < moments.size(); ++i) {
    if (encoding.columns[i].kind == ColumnEncoding::Kind::Number)
      moments[i].store_in(encoding.columns[i], standardize);
  }
  return encoding;
}

DatasetImpl rescaled(const DatasetImpl& data, const SharedEncoding& encoding) {
  const auto reader =
      have_same_scaling(*data.encoding, *encoding) ? nullptr : data.reader->rescaled(*encoding);
  DatasetImpl copy = reader ? data.with_reader(reader) : data;
  copy.encoding = encoding;
  return copy;
}

Dataset scaled_to_match(const Dataset& data, const SharedEncoding& expected) {
  const DatasetImpl& impl = DatasetImpl::of(data);
  const SharedEncoding& own = impl.encoding;
  if (!own || !expected || impl.is_mapped_in_cache ||
      own->columns.size() != expected->columns.size() || have_same_scaling(*own, *expected)) {
    return data;
  }
  const bool is_foreign = impl.learnt != Learnt::Nothing && !stems_from(*expected, own);
  if (is_foreign && !encoding_difference(own, expected, false).empty()) return data;
  const auto matched = std::make_shared<Encoding>(*own);
  matched->pixels = expected->pixels;
  for (std::size_t i = 0; i < own->columns.size(); ++i) {
    matched->columns[i].mean = expected->columns[i].mean;
    matched->columns[i].shift = expected->columns[i].shift;
    matched->columns[i].scale = expected->columns[i].scale;
  }
  return encoding_difference(matched, expected, false).empty() ? settled_on(impl, matched) : data;
}

Dataset scaled_to_continue(const Dataset& data, const SharedEncoding& trained) {
  const DatasetImpl& impl = DatasetImpl::of(data);
  const bool continues = trained && !impl.is_mapped_in_cache && stems_from(*trained, impl.encoding);
  return continues ? settled_on(impl, trained) : data;
}

Dataset scaled_to_resume(const Dataset& data, const SharedEncoding& saved) {
  const DatasetImpl& impl = DatasetImpl::of(data);
  if (!saved || !impl.encoding || impl.is_mapped_in_cache) return data;
  const auto begun = std::make_shared<Encoding>(*impl.encoding);
  if (saved->pixels.truncates) begun->pixels = saved->pixels;
  for (std::size_t i = 0; i < std::min(begun->columns.size(), saved->columns.size()); ++i)
    begun->columns[i].spelling = saved->columns[i].spelling;
  return encoding_json(*begun) == encoding_json(*saved) ? settled_on(impl, begun) : data;
}

}  // namespace surefit
