#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "data/reader.h"
#include "formats/spill.h"

namespace surefit {

/// Samples of numbers, categories and text that were parsed once, and are kept in a compact form
/// outside memory. Reading one is a copy, and spreads its categories and ids over their columns.
class EncodedRows final : public Reader {
 public:
  static constexpr std::int64_t kMaxWidth = std::int64_t{1} << 22;

  /// Throws, naming `path`, if the columns cannot form one input.
  EncodedRows(const std::string& path, const Encoding& encoding, bool labelled);

  /// A sample is added as each of its columns in turn, then its label if it has one, and `finish`.
  void add_number(float value);
  /// A category, which is -1 if unknown, or a class.
  void add_index(std::int32_t index) { record_.push_back(index); }
  void add_ids(std::span<const std::int32_t> ids);
  void finish(std::string_view origin);

  std::int64_t size() const override { return std::ssize(starts_) - 1; }
  std::vector<TensorType> types() const override { return types_; }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override;
  std::string origin(std::int64_t sample) const override;

 private:
  // Neighbouring numbers are one part.
  struct Part {
    ColumnEncoding::Kind kind;
    std::int64_t width;
  };

  void load(std::int64_t sample, std::vector<std::int32_t>& record) const;
  const std::int32_t* write_row(const std::int32_t* record, float* row) const;

  std::vector<Part> parts_;
  std::vector<TensorType> types_;
  std::int32_t padding_ = 0;
  // In words: one for a number, a category or the label; for text, a count and the ids; then the
  // origin's bytes, and their count.
  std::vector<std::int32_t> record_;
  Spill records_;
  std::vector<std::uint64_t> starts_{0};
};

}  // namespace surefit
