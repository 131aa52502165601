#pragma once

#include <string>
#include <string_view>

#include "diagnostics/report/run_record.h"

namespace surefit::html {

struct Chart {
  std::string_view title;
  const Series* training = nullptr;  ///< Either may be null.
  const Series* validation = nullptr;
  bool from_zero = false;
  bool marks_lowest = false;  ///< Whether to mark the lowest point of `validation`.
};

/// A <figure> of lines over epochs, of a bounded size however many there are.
std::string figure(const Chart& chart);

/// A <figure> of predicted against actual values.
std::string figure(std::string_view title, const Regression::Output& output);

}  // namespace surefit::html
