#include "data/fallible_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "core/device.h"
#include "core/errors.h"
#include "core/thread_pool.h"
#include "data/subset_reader.h"
#include "data/tally.h"

namespace surefit {
namespace {

struct BadSample {
  std::int64_t sample;
  std::string reason;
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

std::vector<BadSample> find_bad_samples(const Reader& reader) {
  const std::int64_t size = reader.size(), tasks = std::min<std::int64_t>(size, 256);
  std::vector<std::vector<BadSample>> parts(tasks);
  parallel_for(static_cast<int>(tasks), thread_count(), [&](int task) {
    const Scratch scratch(reader);
    for (std::int64_t sample = size * task / tasks; sample < size * (task + 1) / tasks; ++sample) {
      try {
        reader.read(sample, scratch.arrays);
      } catch (const InputError& error) {
        parts[task].push_back({sample, error.what()});
      }
    }
  });
  std::vector<BadSample> all;
  for (std::vector<BadSample>& part : parts) std::ranges::move(part, std::back_inserter(all));
  return all;
}

std::shared_ptr<const Reader> without(const Ints& bad, std::shared_ptr<const Reader> reader) {
  std::vector<std::int32_t> good;
  for (std::int64_t sample = 0; sample < reader->size(); ++sample) {
    if (!std::ranges::binary_search(bad, sample)) good.push_back(static_cast<std::int32_t>(sample));
  }
  return std::make_shared<SubsetReader>(std::move(reader), std::move(good));
}

// Fills only what was reported: a file that goes bad later is an error.
class FillingReader final : public Reader {
 public:
  /// Both lists ascend, and the second is a part of the first.
  FillingReader(std::shared_ptr<const FallibleReader> all, Ints bad, Ints unreadable)
      : all_(std::move(all)), bad_(std::move(bad)), unreadable_(std::move(unreadable)) {}

  std::int64_t size() const override { return all_->size(); }
  std::vector<TensorType> types() const override { return all_->types(); }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    if (std::ranges::binary_search(bad_, sample)) {
      all_->read_filled(sample, arrays);
    } else {
      all_->read(sample, arrays);
    }
  }
  std::string origin(std::int64_t sample) const override { return all_->origin(sample); }
  bool is_readable(std::int64_t sample) const override {
    return !std::ranges::binary_search(unreadable_, sample) && all_->is_readable(sample);
  }
  NamedCells ids(std::int64_t sample) const override { return all_->ids(sample); }
  void add_numbers(std::int64_t sample, std::span<Moments> columns) const override {
    if (is_readable(sample)) all_->add_numbers(sample, columns);
  }
  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override {
    const auto all = std::dynamic_pointer_cast<const FallibleReader>(all_->rescaled(encoding));
    return all ? std::make_shared<FillingReader>(all, bad_, unreadable_) : nullptr;
  }

 private:
  std::shared_ptr<const FallibleReader> all_;
  Ints bad_;
  Ints unreadable_;
};

}  // namespace

Finding unreadable_finding(const std::string& path, std::int64_t count, std::int64_t total,
                           const std::string& examples) {
  return {"samples-unreadable", Severity::Warning,
          fmt::format("{}: {} of {} samples cannot be read, and get no prediction: {}", path, count,
                      total, examples),
          "Correct or remove them."};
}

std::shared_ptr<const Reader> handle_bad_samples(std::shared_ptr<const FallibleReader> reader,
                                                 const ReadRequest& request,
                                                 std::vector<Finding>& findings) {
  if (request.options.on_bad_sample == OnBadSample::Fail) return reader;
  const bool skips = request.options.on_bad_sample == OnBadSample::Skip;
  const bool drops = skips && request.labelled;
  const Scratch scratch(*reader);
  Ints bad, unreadable;
  Tally handled, unpredicted;
  for (const auto& [sample, reason] : find_bad_samples(*reader)) {
    bad.push_back(sample);
    const bool is_filled = !skips && reader->read_filled(sample, scratch.arrays);
    (request.labelled || is_filled ? handled : unpredicted).add(reason);
    if (!request.labelled && !is_filled) unreadable.push_back(sample);
  }
  if (bad.empty()) return reader;
  if (drops && handled.count() == reader->size()) {
    fail("{}: no sample can be read: {}", request.path, handled.examples());
  }
  if (handled.count() > 0) {
    findings.push_back(
        {skips ? "samples-skipped" : "samples-filled", Severity::Warning,
         fmt::format("{}: {} {} of {} samples: {}", request.path, skips ? "skipped" : "filled",
                     handled.count(), reader->size(), handled.examples()),
         "Repair or remove them."});
  }
  if (unpredicted.count() > 0) {
    findings.push_back(unreadable_finding(request.path, unpredicted.count(), reader->size(),
                                          unpredicted.examples()));
  }
  if (drops) return without(bad, std::move(reader));
  return std::make_shared<FillingReader>(std::move(reader), std::move(bad), std::move(unreadable));
}

}  // namespace surefit
