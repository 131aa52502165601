#include "data/encoded_rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/errors.h"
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

}  // namespace

EncodedRows::EncodedRows(const std::string& path, const Encoding& encoding, bool labelled)
    : path_(path),
      keeps_doubles_(std::ranges::any_of(encoding.columns, &ColumnEncoding::is_scaled)) {
  const bool as_ids = encoding.text.form == TextForm::Ids;
  if (encoding.word_pieces) padding_ = encoding.word_pieces->id_of(WordPieces::Padding);
  std::int64_t total = 0;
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
    const std::int64_t width = column.kind == Kind::Number     ? 1
                               : column.kind == Kind::Category ? std::ssize(column.values)
                               : as_ids                        ? encoding.text.length
                                                               : encoding.text.vocabulary_size;
    if (width > kMaxWidth - total) {
      fail("{}: with column {}, a sample has more than {} values, the limit", path,
           in_quotes(column.name), kMaxWidth);
    }
    total += width;
    columns_.push_back({column.kind, width, column.mean, column.shift, column.scale});
  }
  const bool only_text = columns_.size() == 1 && columns_[0].kind == Kind::Text;
  types_.push_back({{total}, !only_text ? DType::Float32 : as_ids ? DType::Int32 : DType::UInt8});
  if (labelled) types_.push_back({{}, encoding.classes.empty() ? DType::Float32 : DType::Int32});
}

void EncodedRows::add_number(double value) {
  if (!keeps_doubles_) return add_amount(static_cast<float>(value));
  const auto words = std::bit_cast<std::array<std::int32_t, 2>>(value);
  record_.insert(record_.end(), words.begin(), words.end());
}

void EncodedRows::add_amount(float value) { record_.push_back(std::bit_cast<std::int32_t>(value)); }

void EncodedRows::add_ids(std::span<const std::int32_t> ids) {
  record_.push_back(static_cast<std::int32_t>(ids.size()));
  record_.insert(record_.end(), ids.begin(), ids.end());
}

void EncodedRows::finish(std::string_view origin) {
  const std::size_t start = record_.size();
  record_.resize(start + ceil_div(std::ssize(origin), kWord));
  origin.copy(reinterpret_cast<char*>(record_.data() + start), origin.size());
  record_.push_back(static_cast<std::int32_t>(origin.size()));
  stored_->records.append(record_.data(), record_.size() * kWord);
  stored_->starts.push_back(stored_->records.size());
  record_.clear();
}

void EncodedRows::add_unreadable(std::string_view origin) {
  stored_->unreadable.push_back(size());
  for (const Column& column : columns_) {
    if (column.kind == Kind::Number) {
      add_number(NAN);
    } else if (column.kind == Kind::Text) {
      add_ids({});
    } else {
      add_index(-1);
    }
  }
  finish(origin);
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
  return std::bit_cast<double>(std::array{record[-2], record[-1]});
}

const std::int32_t* EncodedRows::write_row(std::int64_t sample, const std::int32_t* record,
                                           float* row) const {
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
    if (columns_[i].kind == Kind::Number) {
      columns[i].add(take_number(record));
    } else {
      record += 1 + (columns_[i].kind == Kind::Text ? *record : 0);
    }
  }
}

std::shared_ptr<const Reader> EncodedRows::rescaled(const Encoding& encoding) const {
  const auto copy = std::make_shared<EncodedRows>(*this);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const ColumnEncoding& given = encoding.columns.at(i);
    copy->columns_[i] = {given.kind, columns_[i].width, given.mean, given.shift, given.scale};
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
  if (types_.size() > 1) std::memcpy(arrays[1], record, kWord);
}

std::string EncodedRows::origin(std::int64_t sample) const {
  std::vector<std::int32_t> record;
  load(sample, record);
  const std::int32_t size = record.back();
  return {reinterpret_cast<const char*>(&record.back() - ceil_div(size, kWord)),
          static_cast<std::size_t>(size)};
}

}  // namespace surefit
