#include "io/event_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <limits>
#include <protozero/pbf_writer.hpp>
#include <system_error>

#include "core/errors.h"
#include "io/tfrecord/framing.h"
#include "io/valid_utf8.h"

namespace surefit {
namespace {

constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";

// Field numbers, from TensorBoard's event.proto, summary.proto and histogram.proto.
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum ValueField { kTag = 1, kSimpleValue = 2, kHistogram = 5 };
enum HistogramField { kMin = 1, kMax, kCount, kSum, kSumOfSquares, kBucketLimits, kBucketCounts };
constexpr int kSummaryValue = 1;
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

using protozero::pbf_writer;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// The record of an event, to which `fill` adds what follows the time and the step.
template <class Fill>
std::string event_record(std::int64_t step, const Fill& fill) {
  std::string bytes;
  pbf_writer event(bytes);
  event.add_double(kWallTime, seconds_since_1970());
  event.add_int64(kStep, step);
  fill(event);
  return frame_record(bytes);
}

/// The record of a summary with one value, to which `fill` adds what follows the tag.
template <class Fill>
std::string summary_record(std::string_view tag, std::int64_t step, const Fill& fill) {
  return event_record(step, [&](pbf_writer& event) {
    pbf_writer summary(event, kSummary);
    pbf_writer value(summary, kSummaryValue);
    value.add_string(kTag, valid_utf8(tag));
    fill(value);
  });
}

std::string opening_records(std::int64_t first_step) {
  const auto version = [](pbf_writer& event) { event.add_string(kFileVersion, "brain.Event:2"); };
  const auto start = [](pbf_writer& event) {
    pbf_writer(event, kSessionLog).add_enum(kSessionStatus, kSessionStart);
  };
  return event_record(0, version) + event_record(first_step, start);
}

}  // namespace

EventFile::EventFile(std::filesystem::path folder, std::int64_t first_step)
    : folder_(std::move(folder)), first_step_(first_step) {}

bool EventFile::has_own_name(const std::filesystem::path& file) {
  const std::string name = file.filename();
  return name.starts_with(kEventFilePrefix) &&
         name.find_first_not_of("0123456789.", kEventFilePrefix.size()) == std::string::npos;
}

void EventFile::add_scalar(std::string_view tag, std::int64_t step, double value) {
  pending_ += summary_record(
      tag, step, [&](pbf_writer& to) { to.add_float(kSimpleValue, static_cast<float>(value)); });
}

void EventFile::add_histogram(std::string_view tag, std::int64_t step,
                              std::span<const float> values) {
  constexpr int kBuckets = 30;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
    count += 1;
    sum += value;
    squares += value * value;
  }
  if (count == 0) return;

  const double scale = high > low ? kBuckets / (high - low) : 0;
  std::array<double, kBuckets> counts{};
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    counts[std::min(static_cast<int>((value - low) * scale), kBuckets - 1)] += 1;
  }
  std::array<double, kBuckets> limits{};
  for (int i = 0; i < kBuckets; ++i) limits[i] = std::lerp(low, high, (i + 1.0) / kBuckets);
  pending_ += summary_record(tag, step, [&](pbf_writer& to) {
    pbf_writer histogram(to, kHistogram);
    histogram.add_double(kMin, low);
    histogram.add_double(kMax, high);
    histogram.add_double(kCount, count);
    histogram.add_double(kSum, sum);
    histogram.add_double(kSumOfSquares, squares);
    histogram.add_packed_double(kBucketLimits, limits.begin(), limits.end());
    histogram.add_packed_double(kBucketCounts, counts.begin(), counts.end());
  });
}

void EventFile::create() {
  std::error_code seen_by_open;
  std::filesystem::create_directories(folder_, seen_by_open);
  do {
    const auto path = folder_ / fmt::format("{}{:.6f}", kEventFilePrefix, seconds_since_1970());
    file_ = os::File::create(path);
  } while (!file_.is_open() && errno == EEXIST);
}

void EventFile::flush() {
  if (pending_.empty()) return;
  if (!file_.is_open()) {
    pending_.insert(0, opening_records(first_step_));
    create();
  }
  if (file_.is_open()) pending_.erase(0, file_.write(pending_));
  if (pending_.empty()) return;
  fail<Error>("{}: events cannot be written: {}", folder_.string(), os::last_error());
}

}  // namespace surefit
