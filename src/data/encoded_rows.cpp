#include "data/encoded_rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include "core/errors.h"
#include "io/input_layout.h"
#include "io/utf8_stream.h"
#include "io/word_pieces.h"

namespace surefit {
namespace {

using Kind = ColumnEncoding::Kind;
constexpr std::size_t kWord = sizeof(std::int32_t);

template <class Element>
const std::int32_t* mark_ids(const std::int32_t* record, Element* row) {
  const std::span ids(record + 1, *record);
  for (const std::int32_t id : ids) row[id] = 1;
  return ids.data() + ids.size();
}

double double_at(const std::int32_t* record) {
  return std::bit_cast<double>(std::array{record[0], record[1]});
}

void write_date(double time, const DateEncoding& date, float* row) {
  *row = static_cast<float>((time - date.origin) / date.span);
  for (const double period : date.periods) {
    const double angle = 2 * std::numbers::pi * std::fmod(time, period) / period;
    *++row = static_cast<float>(std::sin(angle));
    *++row = static_cast<float>(std::cos(angle));
  }
}

}  // namespace

EncodedRows::EncodedRows(const std::string& path, const Encoding& encoding, bool labelled,
                         std::optional<std::size_t> time_column)
    : path_(path),
      time_column_(time_column),
      keeps_doubles_(std::ranges::any_of(encoding.columns, &ColumnEncoding::is_scaled)) {
  const bool as_ids = encoding.text.form == TextForm::Ids;
  if (encoding.word_pieces) padding_ = encoding.word_pieces->id_of(WordPieces::Padding);
  for (const ColumnEncoding& column : encoding.columns) {
    if (column.kind == Kind::Image || (column.kind == Kind::Number && column.width != 1)) {
      fail("{}: the model was trained on images or arrays, which a table cannot hold", path);
    }
    if (column.kind == Kind::Text && as_ids && encoding.columns.size() > 1) {
      fail(
          "{}: the text of column {} cannot be ids beside other columns; leave those out "
          "(--ignore), or encode the text as multi-hot",
          path, in_quotes(column.name));
    }
    columns_.push_back({column.kind, column.is_index, column.marks_bounds, column.marks_gaps,
                        column.mean, column.shift, column.scale});
    if (column.kind == Kind::Date) dates_.push_back(column.date);
  }
  std::int64_t total = 0;
  for (const InputPart& part : input_layout(encoding)) {
    if (part.width > kMaxWidth - total) {
      fail("{}: with column {}, a sample has more than {} values, the limit", path,
           in_quotes(encoding.columns[part.column].name), kMaxWidth);
    }
    total += part.width;
    columns_[part.column].width += part.width;
  }
  const bool only_text = columns_.size() == 1 && columns_[0].kind == Kind::Text;
  types_.push_back({{total}, !only_text ? DType::Float32 : as_ids ? DType::Int32 : DType::UInt8});
  if (!labelled) return;
  const std::int64_t labels = 1 + std::ssize(encoding.more_labels);
  types_.push_back({labels > 1 ? Shape{labels} : Shape(),
                    encoding.classes.empty() ? DType::Float32 : DType::Int32});
}

void EncodedRows::add_number(double value) {
  keeps_doubles_ ? add_date(value) : add_amount(static_cast<float>(value));
}

void EncodedRows::add_date(double time) {
  const auto words = std::bit_cast<std::array<std::int32_t, 2>>(time);
  record_.insert(record_.end(), words.begin(), words.end());
}

void EncodedRows::add_amount(float value) { record_.push_back(std::bit_cast<std::int32_t>(value)); }

void EncodedRows::add_ids(std::span<const std::int32_t> ids) {
  record_.push_back(static_cast<std::int32_t>(ids.size()));
  record_.insert(record_.end(), ids.begin(), ids.end());
}

void EncodedRows::finish(std::string_view origin, const NamedCells& ids) {
  for (const auto& [name, id] : ids) {
    if (size() == 0) stored_->id_names.push_back(name);
    stored_->id_starts.push_back(stored_->ids.append(id).size());
  }
  const std::size_t start = record_.size();
  record_.resize(start + ceil_div(std::ssize(origin), kWord));
  origin.copy(reinterpret_cast<char*>(record_.data() + start), origin.size());
  record_.push_back(static_cast<std::int32_t>(origin.size()));
  stored_->records.append(record_.data(), record_.size() * kWord);
  stored_->starts.push_back(stored_->records.size());
  record_.clear();
}

void EncodedRows::add_unreadable(std::string_view origin, const NamedCells& ids) {
  stored_->unreadable.push_back(size());
  for (const Column& column : columns_) {
    if (column.kind == Kind::Number) {
      add_number(NAN);
      if (column.marks_bounds) add_index(0);
    } else if (column.kind == Kind::Date) {
      add_date(NAN);
    } else if (column.kind == Kind::Text) {
      add_ids({});
    } else {
      add_index(-1);
    }
  }
  finish(origin, ids);
}

bool EncodedRows::is_readable(std::int64_t sample) const {
  return !std::ranges::binary_search(stored_->unreadable, sample);
}

void EncodedRows::load(std::int64_t sample, std::vector<std::int32_t>& record) const {
  const std::size_t bytes = stored_->starts.at(sample + 1) - stored_->starts.at(sample);
  record.resize(bytes / kWord);
  stored_->records.read(stored_->starts[sample], record.data(), bytes);
}

inline double EncodedRows::take_number(const std::int32_t*& record) const {
  if (!keeps_doubles_) return std::bit_cast<float>(*record++);
  record += 2;
  return double_at(record - 2);
}

const std::int32_t* EncodedRows::after(const Column& column, const std::int32_t* record) const {
  if (column.kind == Kind::Number)
    return record + (keeps_doubles_ ? 2 : 1) + (column.marks_bounds ? 1 : 0);
  return record + 1 + (column.kind == Kind::Text ? *record : column.kind == Kind::Date ? 1 : 0);
}

const std::int32_t* EncodedRows::write_row(std::int64_t sample, const std::int32_t* record,
                                           float* row) const {
  auto date = dates_.begin();
  for (const Column& column : columns_) {
    if (column.kind == Kind::Number) {
      const double given = take_number(record);
      const double value =
          ((std::isnan(given) ? column.mean : given) - column.shift) / column.scale;
      if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
        fail("{}: row {}: {} is too large for float32 once it is standardized", path_,
             origin(sample), given);
      }
      *row = static_cast<float>(value);
      if (column.marks_bounds) row[1] = static_cast<float>(*record++);
      if (column.marks_gaps && std::isnan(given)) row[column.width - 1] = 1;
    } else if (column.kind == Kind::Date) {
      if (const double time = double_at(record); !std::isnan(time)) {
        write_date(time, *date, row);
      } else if (column.marks_gaps) {
        row[column.width - 1] = 1;
      }
      record += 2;
      ++date;
    } else if (column.is_index) {
      *row = static_cast<float>(*record++ + 1);
    } else if (column.kind == Kind::Text) {
      record = mark_ids(record, row);
    } else if (const std::int32_t category = *record++; category >= 0) {
      row[category] = 1;
    }
    row += column.width;
  }
  return record;
}

void EncodedRows::add_numbers(std::int64_t sample, std::span<Moments> columns) const {
  thread_local std::vector<std::int32_t> words;
  load(sample, words);
  const std::int32_t* record = words.data();
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::int32_t* number = std::exchange(record, after(columns_[i], record));
    if (columns_[i].kind == Kind::Number) columns[i].add(take_number(number));
  }
}

double EncodedRows::time(std::int64_t sample) const {
  if (!time_column_) return 0;
  thread_local std::vector<std::int32_t> words;
  load(sample, words);
  const std::int32_t* record = words.data();
  for (std::size_t i = 0; i < *time_column_; ++i) record = after(columns_[i], record);
  return double_at(record);
}

std::optional<std::int32_t> EncodedRows::known_class(std::int64_t sample) const {
  if (types_.size() < 2 || types_[1].dtype != DType::Int32) return std::nullopt;
  thread_local std::vector<std::int32_t> words;
  load(sample, words);
  const std::int32_t* record = words.data();
  for (const Column& column : columns_) record = after(column, record);
  return *record;
}

NamedCells EncodedRows::ids(std::int64_t sample) const {
  NamedCells cells;
  const std::size_t* start = &stored_->id_starts.at(sample * stored_->id_names.size());
  for (const std::string& name : stored_->id_names) {
    cells.emplace_back(name, stored_->ids.substr(start[0], start[1] - start[0]));
    ++start;
  }
  return cells;
}

std::shared_ptr<const Reader> EncodedRows::rescaled(const Encoding& encoding) const {
  const auto copy = std::make_shared<EncodedRows>(*this);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const ColumnEncoding& given = encoding.columns.at(i);
    copy->columns_[i].mean = given.mean;
    copy->columns_[i].shift = given.shift;
    copy->columns_[i].scale = given.scale;
  }
  return copy;
}

void EncodedRows::read(std::int64_t sample, std::span<std::byte* const> arrays) const {
  thread_local std::vector<std::int32_t> words;
  load(sample, words);
  const std::int32_t* record = words.data();
  std::memset(arrays[0], 0, types_[0].bytes());
  if (types_[0].dtype == DType::Float32) {
    record = write_row(sample, record, reinterpret_cast<float*>(arrays[0]));
  } else if (types_[0].dtype == DType::UInt8) {
    record = mark_ids(record, reinterpret_cast<std::uint8_t*>(arrays[0]));
  } else {
    std::fill_n(reinterpret_cast<std::int32_t*>(arrays[0]), types_[0].shape[0], padding_);
    std::memcpy(arrays[0], record + 1, *record * kWord);
    record += 1 + *record;
  }
  if (types_.size() > 1) std::memcpy(arrays[1], record, types_[1].bytes());
}

std::string EncodedRows::origin(std::int64_t sample) const {
  std::vector<std::int32_t> record;
  load(sample, record);
  const std::int32_t size = record.back();
  return {reinterpret_cast<const char*>(&record.back() - ceil_div(size, kWord)),
          static_cast<std::size_t>(size)};
}

}  // namespace surefit
