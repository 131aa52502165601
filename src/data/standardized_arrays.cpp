#include "data/standardized_arrays.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/errors.h"
#include "data/rescaling.h"

namespace surefit {
namespace {

constexpr std::int64_t kMostFeatures = 100'000;

class StandardizedRows final : public Reader {
 public:
  StandardizedRows(std::shared_ptr<const Reader> rows, const Encoding& encoding)
      : rows_(std::move(rows)), stored_(rows_->types()), columns_(encoding.columns) {}

  std::int64_t size() const override { return rows_->size(); }
  std::vector<TensorType> types() const override {
    std::vector<TensorType> types = stored_;
    types[0].dtype = DType::Float32;
    return types;
  }
  std::string origin(std::int64_t sample) const override { return rows_->origin(sample); }

  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    auto* to = reinterpret_cast<float*>(arrays[0]);
    visit_values(sample, arrays.back(), [&](std::size_t column, double value) {
      *to++ = static_cast<float>((value - columns_[column].shift) / columns_[column].scale);
    });
  }

  void add_numbers(std::int64_t sample, std::span<Moments> columns) const override {
    std::vector<std::byte> label(stored_.size() > 1 ? stored_[1].bytes() : 0);
    visit_values(sample, label.data(),
                 [&](std::size_t column, double value) { columns[column].add(value); });
  }

  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override {
    return std::make_shared<StandardizedRows>(rows_, encoding);
  }

 private:
  template <class Visit>
  void visit_values(std::int64_t sample, std::byte* label, const Visit& visit) const {
    std::vector<std::byte> row(stored_[0].bytes());
    const std::array destinations{row.data(), label};
    rows_->read(sample, std::span(destinations).first(stored_.size()));
    const auto visit_as = [&](auto value) {
      for (std::size_t at = 0, column = 0; at < row.size(); at += sizeof value) {
        std::memcpy(&value, &row[at], sizeof value);
        visit(column, static_cast<double>(value));
        if (++column == columns_.size()) column = 0;
      }
    };
    // These are the dtypes that files become. A bool is a byte.
    switch (stored_[0].dtype) {
      case DType::Float32: return visit_as(float{});
      case DType::Int32: return visit_as(std::int32_t{});
      case DType::Int64: return visit_as(std::int64_t{});
      default: return visit_as(std::uint8_t{});
    }
  }

  std::shared_ptr<const Reader> rows_;
  std::vector<TensorType> stored_;
  std::vector<ColumnEncoding> columns_;
};

}  // namespace

Dataset standardized_arrays(const Dataset& arrays, const SharedEncoding& encoding) {
  const DatasetImpl& given = DatasetImpl::of(arrays);
  const Shape& shape = arrays.input_shape();
  const std::int64_t features = shape.empty() ? 1 : shape.back();
  if (encoding && std::ssize(encoding->columns) != features) {
    fail("{}: expected samples whose last axis has {} values, as in the training set, got {}",
         given.name, encoding->columns.size(), to_string(shape));
  }
  if (features > kMostFeatures) {
    fail(
        "{}: --standardize takes up to {} values on the last axis, got {}; scale the arrays before "
        "saving them",
        given.name, kMostFeatures, features);
  }
  SharedEncoding scaling = encoding;
  if (!scaling) {
    Encoding plain;
    for (std::int64_t i = 1; i <= features; ++i)
      plain.columns.push_back({.name = fmt::format("column{}", i)});
    scaling = std::make_shared<Encoding>(
        with_numbers_of(StandardizedRows(given.reader, plain), plain, true));
  }
  DatasetImpl data = DatasetImpl::make(
      {std::make_shared<StandardizedRows>(given.reader, *scaling), scaling}, given.name);
  if (!encoding) data.learnt = Learnt::Standardization;
  return std::move(data).handle();
}

}  // namespace surefit
