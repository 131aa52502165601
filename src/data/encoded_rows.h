#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "data/reader.h"
#include "io/spill.h"

namespace surefit {

/// Samples of numbers, dates, categories and text that were parsed once, and are kept in a compact
/// form outside memory. Reading one scales its numbers, and spreads its categories and ids over
/// their columns.
class EncodedRows final : public Reader {
 public:
  static constexpr std::int64_t kMaxWidth = std::int64_t{1} << 22;

  /// Throws, naming `path`, if the columns cannot form one input. `time_column` is the Date
  /// column that `time` gives.
  EncodedRows(const std::string& path, const Encoding& encoding, bool labelled,
              std::optional<std::size_t> time_column = {});

  /// A sample is added as each of its columns in turn, then any labels, and `finish`.
  /// A number is as the file has it, or NaN if it is missing. If its column marks bounds, its
  /// bound follows as an index.
  void add_number(double value);
  /// In seconds, or NaN.
  void add_date(double time);
  /// A label that is a number.
  void add_amount(float value);
  /// A category, which is -1 if unknown, or a class.
  void add_index(std::int32_t index) { record_.push_back(index); }
  void add_ids(std::span<const std::int32_t> ids);
  /// All samples have ids of the same names.
  void finish(std::string_view origin, const NamedCells& ids = {});
  /// Adds a whole sample without a label, in which everything is missing.
  void add_unreadable(std::string_view origin, const NamedCells& ids = {});

  std::int64_t size() const override { return std::ssize(stored_->starts) - 1; }
  std::vector<TensorType> types() const override { return types_; }
  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override;
  std::string origin(std::int64_t sample) const override;
  bool is_readable(std::int64_t sample) const override;
  std::optional<std::int32_t> known_class(std::int64_t sample) const override;
  NamedCells ids(std::int64_t sample) const override;
  double time(std::int64_t sample) const override;
  void add_numbers(std::int64_t sample, std::span<Moments> columns) const override;
  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override;

 private:
  struct Column {
    ColumnEncoding::Kind kind;
    bool is_index;
    bool marks_bounds;
    bool marks_gaps;
    double mean;
    double shift;
    double scale;
    std::int64_t width = 0;
  };
  struct Stored {
    Spill records;
    std::vector<std::uint64_t> starts{0};
    Ints unreadable;  // Ascending.
    std::vector<std::string> id_names;
    std::string ids;  // Those of all samples, one after another.
    std::vector<std::size_t> id_starts{0};
  };

  void load(std::int64_t sample, std::vector<std::int32_t>& record) const;
  /// Moves `record` past the number.
  double take_number(const std::int32_t*& record) const;
  /// What follows the column in the record.
  const std::int32_t* after(const Column& column, const std::int32_t* record) const;
  const std::int32_t* write_row(std::int64_t sample, const std::int32_t* record, float* row) const;

  std::string path_;
  std::vector<Column> columns_;
  std::vector<DateEncoding> dates_;  // Of the Date columns, in order.
  std::optional<std::size_t> time_column_;
  std::vector<TensorType> types_;
  std::int32_t padding_ = 0;
  // Numbers that are to be shifted need more digits than float32 has, as times in seconds do.
  bool keeps_doubles_;
  // In words: one or two for a number; two for a date; one for a bound, a category or a label; for
  // text, a count and the ids; then the origin's bytes, and their count.
  std::vector<std::int32_t> record_;
  std::shared_ptr<Stored> stored_ = std::make_shared<Stored>();
};

}  // namespace surefit
