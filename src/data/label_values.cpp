#include "data/label_values.h"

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
