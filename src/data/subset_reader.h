#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "data/reader.h"

namespace surefit {

/// Some of another reader's samples.
class SubsetReader final : public Reader {
 public:
  SubsetReader(std::shared_ptr<const Reader> whole, std::vector<std::int32_t> samples)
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
  bool is_readable(std::int64_t sample) const override {
    return whole_->is_readable(samples_[sample]);
  }
  NamedCells ids(std::int64_t sample) const override { return whole_->ids(samples_[sample]); }
  double time(std::int64_t sample) const override { return whole_->time(samples_[sample]); }
  void add_numbers(std::int64_t sample, std::span<Moments> columns) const override {
    whole_->add_numbers(samples_[sample], columns);
  }
  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override {
    const auto whole = whole_->rescaled(encoding);
    return whole ? std::make_shared<SubsetReader>(whole, samples_) : nullptr;
  }

 private:
  std::shared_ptr<const Reader> whole_;
  std::vector<std::int32_t> samples_;
};

}  // namespace surefit
