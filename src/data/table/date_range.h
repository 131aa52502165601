#pragma once

#include <limits>
#include <optional>

#include "data/moments.h"

namespace surefit {

/// Learns which cycles a column's dates can show: those of the day, the week and the year.
class DateRange {
 public:
  void add(double time);
  /// `moments` are those of the same times.
  DateEncoding encoding(const Moments& moments) const;

 private:
  struct Parts {
    double time_of_day;
    unsigned weekday;
    unsigned day;  // Of the month. Its last days all count as one.
    unsigned month;
  };

  std::optional<Parts> first_;
  bool times_vary_ = false;
  bool weekdays_vary_ = false;
  bool days_vary_ = false;
  bool months_vary_ = false;
  double earliest_ = std::numeric_limits<double>::infinity();
  double latest_ = -std::numeric_limits<double>::infinity();
};

}  // namespace surefit
