#include "diagnostics/guards/scales.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "diagnostics/guards/excerpt.h"

namespace surefit::guards {
namespace {

constexpr std::int64_t kColumnsRead = 256;
constexpr std::int64_t kManyRows = 16;

/// Sums over the values that are finite and not zero.
struct Sums {
  void add(double x) {
    ++count;
    negative += x < 0 ? 1 : 0;
    total += x;
    magnitudes += std::abs(x);
    squares += x * x;
  }
  ArrayScale::Channel statistics() const {
    const double mean = total / count;
    return {mean, std::sqrt(std::max(squares / count - mean * mean, 0.0)), magnitudes / count};
  }

  double count = 0;
  double negative = 0;
  double total = 0;
  double magnitudes = 0;
  double squares = 0;
};

std::size_t channels_of(const DataArray& array) {
  constexpr std::int64_t kMostChannels = 128;
  const Shape shape = array.type().shape;
  return shape.size() > 1 && shape.back() <= kMostChannels ? shape.back() : 1;
}

/// Calls `visit(channel, value)` for the values that count, in up to `most` rows.
template <class Visit>
void visit_values(const Rows& rows, const DataArray& array, std::int64_t most, const Visit& visit) {
  const Indices columns = spread_columns(row_width(array), kColumnsRead);
  const Excerpt values(array, spread_rows({{array.stored()}, rows.first, rows.count}, most),
                       columns);
  const std::size_t channels = channels_of(array);
  for (std::int64_t j = 0; j < values.columns(); ++j) {
    const std::size_t channel = columns[j] % channels;
    for (std::int64_t i = 0; i < values.rows(); ++i) {
      const double x = values.at(i, j);
      if (x != 0 && std::abs(x) < 1e100) visit(channel, x);
    }
  }
}

/// How some values of one channel compare with those of training.
struct Comparison {
  Sums sums;
  double far = 0;      ///< The values that lie far from the training mean.
  double extreme = 0;  ///< Those that lie much farther still.
};

/// A channel that hardly varied must not make every other value far.
double unit_of(const ArrayScale::Channel& channel) {
  return std::max(channel.deviation, 0.05 * channel.magnitude);
}

/// Centred values against positive ones are as wrong as a factor, but lie only a little apart.
bool signs_differ(const ArrayScale& trained, const std::vector<Comparison>& channels,
                  const Sums& all, std::int64_t width) {
  constexpr std::int64_t kPixelsOfAnImage = 48;
  const double negative = all.negative / all.count;
  const bool lost = trained.negative > 0.25 && negative == 0;
  if (!lost && !(trained.negative == 0 && negative > 0.25)) return false;
  if (lost && width >= kPixelsOfAnImage) return true;
  std::size_t known = 0;
  std::size_t moved = 0;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    const ArrayScale::Channel& before = trained.channels[i];
    if (before.deviation == 0 || channels[i].sums.count < 4) continue;
    // Centring reaches every column, so one that stayed positive shows that there was none.
    if (lost && before.mean > 0.99 * before.magnitude) return false;
    const ArrayScale::Channel now = channels[i].sums.statistics();
    ++known;
    // A part of the training range, such as its positive half, moves by less than this.
    const double shift = std::abs(now.mean - before.mean) / unit_of(before);
    const double spread = now.deviation / unit_of(before);
    moved += shift > 1.1 || spread > 2.5 || (shift > 0.3 && spread < 0.4) ? 1 : 0;
  }
  return moved > 0 && 2 * moved >= known;
}

}  // namespace

std::optional<ArrayScale> scale_of(const Rows& rows, std::size_t array, bool lenient) {
  constexpr std::int64_t kFewestRows = 20;
  constexpr std::int64_t kValuesRead = 1 << 16;
  constexpr double kFewestValues = 10;
  const DataArray values(rows, array);
  const std::int64_t width = row_width(values);
  if (width == 0 || rows.count < kFewestRows) return std::nullopt;
  std::vector<Sums> channels(channels_of(values));
  visit_values(rows, values,
               std::min(kValuesRead / std::min(width, kColumnsRead), kValuesRead / 16),
               [&](std::size_t channel, double x) { channels[channel].add(x); });
  ArrayScale scale{.array = static_cast<std::int64_t>(array), .lenient = lenient};
  double count = 0;
  for (const Sums& sums : channels) {
    scale.channels.push_back(sums.count < kFewestValues ? ArrayScale::Channel()
                                                        : sums.statistics());
    scale.negative += sums.negative;
    count += sums.count;
  }
  if (count < kFewestValues) return std::nullopt;
  scale.negative /= count;
  return scale;
}

std::optional<std::string> scale_difference(const ArrayScale& trained, const Rows& rows) {
  constexpr std::int64_t kRowsRead = 64;
  constexpr double kExtreme = 50;
  if (trained.array >= std::ssize(rows.arrays)) return std::nullopt;
  const DataArray array(rows, trained.array);
  if (row_width(array) == 0 || channels_of(array) != trained.channels.size()) return std::nullopt;

  // A few rows may be outliers, and a series may have drifted, so those must be farther off.
  const bool many = rows.count >= kManyRows;
  const bool strict = many && !trained.lenient;
  const double far = strict ? 5 : 20;
  const double shrunk = strict ? 8 : 30;
  std::vector<Comparison> channels(trained.channels.size());
  Sums all;
  visit_values(rows, array, kRowsRead, [&](std::size_t channel, double x) {
    const ArrayScale::Channel& before = trained.channels[channel];
    const double distance = std::abs(x - before.mean);
    Comparison& now = channels[channel];
    now.sums.add(x);
    now.far += distance > far * unit_of(before) ? 1 : 0;
    now.extreme += distance > kExtreme * unit_of(before) ? 1 : 0;
    all.add(x);
  });
  if (all.count < 3) return std::nullopt;

  std::size_t known = 0;
  std::size_t off = 0;
  std::size_t worst = 0;
  double worst_distance = -1;
  bool any_extreme = false;
  double farthest = 0;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    const ArrayScale::Channel& before = trained.channels[i];
    const Comparison& now = channels[i];
    if (before.magnitude == 0 || now.sums.count == 0) continue;
    // Values near 0 are common among centred ones, so it takes many to show that they have shrunk.
    const bool tells = now.sums.count >= 8 || before.magnitude > 2 * before.deviation ||
                       all.count >= 4 * kManyRows;
    // Nor does it show that values lack the rare outliers that made up the training magnitude.
    const bool had_outliers = before.deviation > 5 * before.magnitude;
    const double ratio =
        tells && !had_outliers ? before.magnitude / now.sums.statistics().magnitude : 1;
    ++known;
    off += 2 * now.far > now.sums.count || ratio > shrunk ? 1 : 0;
    any_extreme |= many && now.sums.count >= kManyRows &&
                   (now.extreme > 0.8 * now.sums.count || ratio > 4 * kExtreme);
    const double shift = std::abs(now.sums.statistics().mean - before.mean) / unit_of(before);
    if (2 * now.extreme > now.sums.count) farthest = std::max(farthest, shift);
    const double distance = std::max(shift, ratio);
    if (distance > worst_distance) std::tie(worst, worst_distance) = std::pair(i, distance);
  }
  // One amount is often asked about far from the data, as when a fitted curve is extended.
  const bool most_off = row_width(array) == 1 ? any_extreme || (off > 0 && worst_distance > 20)
                                              : 2 * off >= known && (many || known == 1 || off > 1);
  const bool flipped =
      strict && row_width(array) >= 3 && signs_differ(trained, channels, all, row_width(array));
  // No outlier is thousands of deviations off, nor hundreds with another column off as well.
  const bool absurd = row_width(array) > 1 && farthest > (off > 1 ? 200 : 2000);
  if (known == 0 || !(most_off || any_extreme || flipped || absurd)) return std::nullopt;

  const ArrayScale::Channel& before = trained.channels[worst];
  const ArrayScale::Channel now = channels[worst].sums.statistics();
  const bool has_columns = array.type().shape.size() == 2 && channels.size() > 1;
  return fmt::format("{}values of {:.3g} +/- {:.2g} where training had {:.3g} +/- {:.2g}",
                     has_columns ? fmt::format("in column {} (counted from 0), ", worst) : "",
                     now.mean, now.deviation, before.mean, before.deviation);
}

}  // namespace surefit::guards
