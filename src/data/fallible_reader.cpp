#include "data/fallible_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/device.h"
#include "core/errors.h"
#include "core/thread_pool.h"

namespace surefit {
namespace {

constexpr std::size_t kReasonsShown = 5;

struct BadSamples {
  Ints samples;                      // Ascending.
  std::vector<std::string> reasons;  // Of the first few.
};

// Room for one sample.
struct Scratch {
  explicit Scratch(const Reader& reader) {
    for (const TensorType& type : reader.types()) {
      arrays.push_back(
          static_cast<std::byte*>(buffers.emplace_back(allocate_host(type.bytes())).get()));
    }
  }
  std::vector<Buffer> buffers;
  std::vector<std::byte*> arrays;
};

BadSamples find_bad_samples(const Reader& reader) {
  const std::int64_t size = reader.size(), tasks = std::min<std::int64_t>(size, 256);
  std::vector<BadSamples> parts(tasks);
  parallel_for(static_cast<int>(tasks), thread_count(), [&](int task) {
    const Scratch scratch(reader);
    BadSamples& bad = parts[task];
    for (std::int64_t sample = size * task / tasks; sample < size * (task + 1) / tasks; ++sample) {
      try {
        reader.read(sample, scratch.arrays);
      } catch (const InputError& error) {
        bad.samples.push_back(sample);
        if (bad.reasons.size() < kReasonsShown) bad.reasons.emplace_back(error.what());
      }
    }
  });
  BadSamples all;
  for (const BadSamples& part : parts) {
    all.samples.insert(all.samples.end(), part.samples.begin(), part.samples.end());
    all.reasons.insert(all.reasons.end(), part.reasons.begin(), part.reasons.end());
  }
  all.reasons.resize(std::min(all.reasons.size(), kReasonsShown));
  return all;
}

class SkippingReader final : public Reader {
 public:
  SkippingReader(std::shared_ptr<const Reader> all, Ints bad)
      : all_(std::move(all)), good_before_(std::move(bad)) {
    for (std::size_t i = 0; i < good_before_.size(); ++i) good_before_[i] -= i;
  }

  std::int64_t size() const override { return all_->size() - std::ssize(good_before_); }
  std::vector<TensorType> types() const override { return all_->types(); }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    all_->read(among_all(sample), arrays);
  }
  std::string origin(std::int64_t sample) const override { return all_->origin(among_all(sample)); }

 private:
  std::int64_t among_all(std::int64_t sample) const {
    return sample + (std::upper_bound(good_before_.begin(), good_before_.end(), sample) -
                     good_before_.begin());
  }

  std::shared_ptr<const Reader> all_;
  Ints good_before_;  // For each bad sample.
};

// Fills only what was reported: a file that goes bad later is an error.
class FillingReader final : public Reader {
 public:
  FillingReader(std::shared_ptr<const FallibleReader> all, Ints bad)
      : all_(std::move(all)), bad_(std::move(bad)) {
    const Scratch scratch(*all_);
    for (const std::int64_t sample : bad_) all_->read_filled(sample, scratch.arrays);
  }

  std::int64_t size() const override { return all_->size(); }
  std::vector<TensorType> types() const override { return all_->types(); }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    if (std::binary_search(bad_.begin(), bad_.end(), sample)) {
      all_->read_filled(sample, arrays);
    } else {
      all_->read(sample, arrays);
    }
  }
  std::string origin(std::int64_t sample) const override { return all_->origin(sample); }

 private:
  std::shared_ptr<const FallibleReader> all_;
  Ints bad_;
};

}  // namespace

std::shared_ptr<const Reader> handle_bad_samples(std::shared_ptr<const FallibleReader> reader,
                                                 const ReadRequest& request,
                                                 std::vector<Finding>& findings) {
  if (request.options.on_bad_sample == OnBadSample::Fail) return reader;
  BadSamples bad = find_bad_samples(*reader);
  if (bad.samples.empty()) return reader;

  const bool skips = request.options.on_bad_sample == OnBadSample::Skip;
  if (skips && std::ssize(bad.samples) == reader->size()) {
    fail("{}: no sample can be read; the first is {}", request.path, bad.reasons[0]);
  }
  const std::size_t more = bad.samples.size() - bad.reasons.size();
  findings.push_back({.id = skips ? "samples-skipped" : "samples-filled",
                      .severity = Severity::Warning,
                      .message = fmt::format("{}: {} {} of {} samples: {}{}", request.path,
                                             skips ? "skipped" : "filled", bad.samples.size(),
                                             reader->size(), fmt::join(bad.reasons, "; "),
                                             more > 0 ? fmt::format("; and {} more", more) : ""),
                      .fix = "Repair or remove them."});
  if (skips) return std::make_shared<SkippingReader>(std::move(reader), std::move(bad.samples));
  return std::make_shared<FillingReader>(std::move(reader), std::move(bad.samples));
}

}  // namespace surefit
