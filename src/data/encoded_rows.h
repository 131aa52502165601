#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "data/reader.h"
#include "io/spill.h"

namespace surefit {

/// Samples of numbers, categories and text that were parsed once, and are kept in a compact form
/// outside memory. Reading one scales its numbers, and spreads its categories and ids over their
/// columns.
class EncodedRows final : public Reader {
 public:
  static constexpr std::int64_t kMaxWidth = std::int64_t{1} << 22;

  /// Throws, naming `path`, if the columns cannot form one input.
  EncodedRows(const std::string& path, const Encoding& encoding, bool labelled);

  /// A sample is added as each of its columns in turn, then its label if it has one, and `finish`.
  /// A number is as the file has it, or NaN if it is missing.
  void add_number(double value);
  /// A label that is a number.
  void add_amount(float value);
  /// A category, which is -1 if unknown, or a class.
  void add_index(std::int32_t index) { record_.push_back(index); }
  void add_ids(std::span<const std::int32_t> ids);
  void finish(std::string_view origin);
  /// Adds a whole sample without a label, in which everything is missing.
  void add_unreadable(std::string_view origin);

  std::int64_t size() const override { return std::ssize(stored_->starts) - 1; }
  std::vector<TensorType> types() const override { return types_; }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override;
  std::string origin(std::int64_t sample) const override;
  bool is_readable(std::int64_t sample) const override;
  void add_numbers(std::int64_t sample, std::span<Moments> columns) const override;
  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override;

 private:
  struct Column {
    ColumnEncoding::Kind kind;
    std::int64_t width;
    double mean;
    double shift;
    double scale;
  };
  struct Stored {
    Spill records;
    std::vector<std::uint64_t> starts{0};
    Ints unreadable;  // Ascending.
  };

  void load(std::int64_t sample, std::vector<std::int32_t>& record) const;
  /// Moves `record` past the number.
  double take_number(const std::int32_t*& record) const;
  const std::int32_t* write_row(std::int64_t sample, const std::int32_t* record, float* row) const;

  std::string path_;
  std::vector<Column> columns_;
  std::vector<TensorType> types_;
  std::int32_t padding_ = 0;
  // Numbers that are to be shifted need more digits than float32 has, as times in seconds do.
  bool keeps_doubles_;
  // In words: one or two for a number; one for a category or the label; for text, a count and the
  // ids; then the origin's bytes, and their count.
  std::vector<std::int32_t> record_;
  std::shared_ptr<Stored> stored_ = std::make_shared<Stored>();
};

}  // namespace surefit
