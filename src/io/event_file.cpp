#include "io/event_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <limits>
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

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

static_assert(std::endian::native == std::endian::little);

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

template <class T>
std::string raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string key(int number, WireType type) { return varint(number << 3 | type); }
std::string integer_field(int number, std::int64_t x) { return key(number, kVarint) + varint(x); }
std::string float_field(int number, float x) { return key(number, kFixed32) + raw(x); }
std::string double_field(int number, double x) { return key(number, kFixed64) + raw(x); }
std::string bytes_field(int number, const std::string& bytes) {
  return key(number, kDelimited) + varint(bytes.size()) + bytes;
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string event(std::int64_t step, const std::string& content) {
  return frame_record(double_field(kWallTime, seconds_since_1970()) + integer_field(kStep, step) +
                      content);
}

}  // namespace

EventFile::EventFile(std::filesystem::path folder, std::int64_t first_step)
    : folder_(std::move(folder)), first_step_(first_step) {}

bool EventFile::has_own_name(const std::filesystem::path& file) {
  const std::string name = file.filename();
  return name.starts_with(kEventFilePrefix) &&
         name.find_first_not_of("0123456789.", kEventFilePrefix.size()) == std::string::npos;
}

void EventFile::add_value(std::string_view tag, std::int64_t step, const std::string& value) {
  const std::string tagged = bytes_field(kTag, valid_utf8(tag)) + value;
  pending_ += event(step, bytes_field(kSummary, bytes_field(kSummaryValue, tagged)));
}

void EventFile::add_scalar(std::string_view tag, std::int64_t step, double value) {
  add_value(tag, step, float_field(kSimpleValue, static_cast<float>(value)));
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
  add_value(tag, step,
            bytes_field(kHistogram, double_field(kMin, low) + double_field(kMax, high) +
                                        double_field(kCount, count) + double_field(kSum, sum) +
                                        double_field(kSumOfSquares, squares) +
                                        bytes_field(kBucketLimits, raw(limits)) +
                                        bytes_field(kBucketCounts, raw(counts))));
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
    pending_.insert(
        0, event(0, bytes_field(kFileVersion, "brain.Event:2")) +
               event(first_step_,
                     bytes_field(kSessionLog, integer_field(kSessionStatus, kSessionStart))));
    create();
  }
  if (file_.is_open()) pending_.erase(0, file_.write(pending_));
  if (pending_.empty()) return;
  fail<Error>("{}: events cannot be written: {}", folder_.string(), os::last_error());
}

}  // namespace surefit
