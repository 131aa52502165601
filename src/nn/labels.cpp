#include "nn/labels.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/errors.h"
#include "core/refusal.h"
#include "core/tensor_impl.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// Whether `longer` is `shorter` followed by an axis of size 1.
bool adds_unit_axis(const Shape& longer, Shape shorter) {
  shorter.push_back(1);
  return longer == shorter;
}

void require_last_axis(std::string_view user, const Tensor& predictions) {
  if (predictions.rank() == 0 || predictions.dim(-1) == 0) {
    fail("{}: expected predictions of shape [..., outputs], got {}", user,
         to_string(predictions.shape()));
  }
}

std::string_view flatten_hint(const Shape& labels, const Shape& predictions) {
  const bool many_per_row = predictions.size() > 2 && !labels.empty() && labels.size() <= 2;
  return many_per_row ? "; for one prediction a row, put Flatten before the Dense layers" : "";
}

struct Stray {
  std::int64_t position;
  double value;
};

template <class T>
std::optional<Stray> find_stray(const Tensor& host, double high, bool whole) {
  const auto* first = static_cast<const T*>(host.data());
  const T* last = first + host.size();
  const T* stray = std::find_if(first, last, [=](T label) {
    const auto value = static_cast<double>(label);
    return !(value >= 0 && value <= high) || (whole && value != std::floor(value));
  });
  if (stray == last) return std::nullopt;
  return Stray{stray - first, static_cast<double>(*stray)};
}

/// The first label outside [0, high], or not whole if it has to be.
std::optional<Stray> find_stray(const Tensor& labels, double high, bool whole) {
  const Tensor host = transfer(labels, Device::cpu());
  switch (host.dtype()) {
    case DType::Bool:
    case DType::UInt8: return find_stray<std::uint8_t>(host, high, whole);
    case DType::Int32: return find_stray<std::int32_t>(host, high, whole);
    case DType::Int64: return find_stray<std::int64_t>(host, high, whole);
    default: return find_stray<float>(transfer(cast(labels, DType::Float32), {}), high, whole);
  }
}

}  // namespace

Aligned align(std::string_view user, const Tensor& labels, const Tensor& predictions) {
  require_last_axis(user, predictions);
  const Shape& given = labels.shape();
  const Shape& predicted = predictions.shape();
  if (given == predicted) return {as_float32(labels), as_float32(predictions)};

  const bool labels_longer = adds_unit_axis(given, predicted);
  if (!labels_longer && (given.empty() || !adds_unit_axis(predicted, given))) {
    std::string_view hint = flatten_hint(given, predicted);
    if (hint.empty() && looks_sparse(given, predicted)) {
      hint = "; for labels that are class numbers, use a sparse_categorical loss or metric";
    }
    refuse_as("loss-mismatch", "{}: expected labels of the predictions' shape, {}, got {}{}", user,
              to_string(predicted), to_string(given), hint);
  }
  const Shape& longer = labels_longer ? given : predicted;
  const Shape& shorter = labels_longer ? predicted : given;
  const Shape& shape = shorter.size() == 1 ? longer : shorter;
  return {as_float32(reshape(labels, shape)), as_float32(reshape(predictions, shape))};
}

Tensor class_numbers(std::string_view user, const Tensor& labels, const Tensor& predictions) {
  require_last_axis(user, predictions);
  const Shape& predicted = predictions.shape();
  const Shape shape(predicted.begin(), predicted.end() - 1);
  if (labels.shape() != shape && !adds_unit_axis(labels.shape(), shape)) {
    refuse_as("loss-mismatch",
              "{}: for predictions of shape {}, expected class numbers of shape {}, got {}{}", user,
              to_string(predicted), to_string(shape), to_string(labels.shape()),
              labels.shape() == predicted
                  ? "; for one-hot labels, use the categorical loss or metric"
                  : flatten_hint(labels.shape(), predicted));
  }
  const Tensor flat = labels.shape() == shape ? labels : reshape(labels, shape);
  Tensor numbers = cast(flat, DType::Int32);
  if (!is_floating(flat.dtype()) && flat.dtype() != DType::Int64) return numbers;
  // The cast truncates fractions and wraps large integers, perhaps into the valid range.
  return where(equal(numbers, flat), numbers, -1);
}

bool looks_sparse(const Shape& labels, const Shape& predictions) {
  if (predictions.empty() || predictions.back() == 1) return false;
  return labels.size() < predictions.size() || labels.back() == 1;
}

void check_label_values(std::string_view user, const Tensor& labels, LabelRange range,
                        std::int64_t classes) {
  if (range == LabelRange::Any) return;
  const bool numbers = range == LabelRange::ClassNumbers;
  double high = std::numeric_limits<double>::max();
  if (numbers) high = static_cast<double>(classes - 1);
  if (range == LabelRange::UnitInterval) high = 1;
  const std::optional<Stray> stray = find_stray(labels, high, numbers);
  if (!stray) return;

  const std::int64_t row =
      labels.rank() == 0 ? 0 : stray->position / (labels.size() / labels.dim(0));
  const std::string value = is_floating(labels.dtype())
                                ? fmt::format("{}", static_cast<float>(stray->value))
                                : fmt::format("{:.0f}", stray->value);
  std::string expected = "a finite number that is not negative";
  if (range == LabelRange::UnitInterval) {
    expected = "a number from 0 to 1; for more than two classes, use a categorical loss";
  } else if (numbers && classes == 1) {
    expected = "0, as there is one output; for two classes, use binary_crossentropy or two outputs";
  } else if (numbers) {
    expected = fmt::format(
        "a whole number from 0 to {}; number the classes from 0, with one output for each",
        classes - 1);
  }
  refuse_as("label-out-of-range", "{}: the label in row {} is {}, expected {}", user, row, value,
            expected);
}

}  // namespace surefit
