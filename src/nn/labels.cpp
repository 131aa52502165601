#include "nn/labels.h"

#include <algorithm>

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

}  // namespace surefit
