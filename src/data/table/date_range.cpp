#include "data/table/date_range.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "io/cell_date.h"

namespace surefit {

void DateRange::add(double time) {
  namespace chrono = std::chrono;
  const double days = std::floor(time / kSecondsInDay);
  const chrono::sys_days day{chrono::days(static_cast<int>(days))};
  const chrono::year_month_day date(day);
  const Parts parts{time - days * kSecondsInDay, chrono::weekday(day).c_encoding(),
                    std::min(static_cast<unsigned>(date.day()), 28U),
                    static_cast<unsigned>(date.month())};
  if (!first_) first_ = parts;
  times_vary_ |= parts.time_of_day != first_->time_of_day;
  weekdays_vary_ |= parts.weekday != first_->weekday;
  days_vary_ |= parts.day != first_->day;
  months_vary_ |= parts.month != first_->month;
  earliest_ = std::min(earliest_, time);
  latest_ = std::max(latest_, time);
}

DateEncoding DateRange::encoding(const Moments& moments) const {
  ColumnEncoding standardized;
  moments.store_in(standardized, true);
  DateEncoding date{standardized.shift, standardized.scale};
  // A cycle that has not come round again cannot be told from the trend.
  const auto add_if_repeated = [&](double period) {
    if (latest_ - earliest_ >= 1.5 * period) date.periods.push_back(period);
  };
  if (earliest_ >= 0 && latest_ <= kSecondsInDay) {
    date.periods.push_back(kSecondsInDay);  // Times without a date.
  } else if (times_vary_) {
    add_if_repeated(kSecondsInDay);
  }
  if (weekdays_vary_ && days_vary_) add_if_repeated(7 * kSecondsInDay);
  if (months_vary_) add_if_repeated(365.2425 * kSecondsInDay);
  return date;
}

}  // namespace surefit
