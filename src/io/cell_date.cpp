#include "io/cell_date.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <utility>

namespace surefit {
namespace {

constexpr std::size_t kLongestDate = 60;

constexpr std::array<std::string_view, 12> kMonthNames{
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kDayNames{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};
constexpr std::array<std::string_view, 4> kOrdinals{"st", "nd", "rd", "th"};
constexpr std::array<std::string_view, 2> kHalfDays{"am", "pm"};

class DateParser {
 public:
  DateParser(std::string_view text, DateOrder order) : rest_(text), order_(order) {}

  std::optional<double> parse() {
    if (name_among(kDayNames) != 0) skip(", .");
    const std::size_t colon = rest_.find(':');
    const bool has_date = colon != 1 && colon != 2;
    if (has_date && !date()) return std::nullopt;
    if (has_date && mark("T") == 0) skip(", ");
    if ((!rest_.empty() && !time()) || !rest_.empty()) return std::nullopt;

    namespace chrono = std::chrono;
    const chrono::year_month_day day{chrono::year(year_), chrono::month(month_), chrono::day(day_)};
    if (!day.ok() || year_ < 1000 || year_ > 2999) return std::nullopt;
    return static_cast<double>(chrono::sys_days(day).time_since_epoch().count()) * kSecondsInDay +
           seconds_;
  }

 private:
  struct Digits {
    int value = 0;
    std::size_t count = 0;

    bool is_short() const { return count == 1 || count == 2; }
  };

  Digits digits(std::size_t most = 9) {
    Digits read;
    for (; read.count < most && !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9';
         ++read.count) {
      read.value = read.value * 10 + (rest_[0] - '0');
      rest_.remove_prefix(1);
    }
    return read;
  }

  // Takes one of these characters, and gives 0 if there is none.
  char mark(std::string_view marks) {
    if (rest_.empty() || marks.find(rest_[0]) == marks.npos) return 0;
    const char found = rest_[0];
    rest_.remove_prefix(1);
    return found;
  }

  void skip(std::string_view marks) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(marks), rest_.size()));
  }

  // Takes a name in any case, whole or cut to three letters or more. Gives its number from 1.
  int name_among(std::span<const std::string_view> names) {
    const auto lower = [](char byte) { return byte | 0x20; };
    const auto is_letter = [&](char byte) { return lower(byte) >= 'a' && lower(byte) <= 'z'; };
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (word.size() < std::min<std::size_t>(3, names[i].size()) ||
          !std::ranges::equal(word, names[i].substr(0, word.size()), {}, lower)) {
        continue;
      }
      rest_.remove_prefix(word.size());
      return static_cast<int>(i) + 1;
    }
    return 0;
  }

  // Two digits mean 1969 to 2068, as in POSIX.
  bool set_year(Digits year) {
    year_ = year.count == 4 ? year.value : year.value + (year.value < 69 ? 2000 : 1900);
    return year.count == 2 || year.count == 4;
  }

  bool date() {
    if (const int month = name_among(kMonthNames); month != 0) return after_month_name(month);
    const Digits first = digits();
    if (first.count == 8) {
      year_ = first.value / 10'000;
      month_ = first.value / 100 % 100;
      day_ = first.value % 100;
      is_compact_ = true;
      return rest_.empty() || rest_[0] == 'T' || rest_[0] == ' ';
    }
    return first.count == 4 ? after_year(first) : first.is_short() && after_day_or_month(first);
  }

  // "March 5, 2024" or "Mar 2024".
  bool after_month_name(int month) {
    month_ = month;
    skip(" .,-/");
    const Digits next = digits();
    if (next.count == 4) return set_year(next);
    day_ = next.value;
    name_among(kOrdinals);
    skip(" ,-/");
    return next.is_short() && set_year(digits());
  }

  // "2024-03-05" or "2024-03".
  bool after_year(Digits year) {
    set_year(year);
    const char separator = mark("-/.");
    const Digits month = digits();
    month_ = month.value;
    if (separator == 0 || !month.is_short()) return false;
    if (rest_.empty()) return month.count == 2 && separator != '.';
    if (mark("-/.") != separator) return false;
    const Digits day = digits();
    day_ = day.value;
    return day.is_short();
  }

  // "5 March 2024", "05.03.2024", "3/5/24" or "03/2024".
  bool after_day_or_month(Digits first) {
    name_among(kOrdinals);
    const char separator = mark("-/. ");
    skip(" ");
    day_ = first.value;
    if (const int month = name_among(kMonthNames); month != 0) {
      month_ = month;
      skip(" .,-/");
      return set_year(digits());
    }
    const Digits second = digits();
    if (second.count == 4 && separator == '/') {
      month_ = std::exchange(day_, 1);
      return set_year(second);
    }
    if (separator == 0 || separator == ' ' || !second.is_short() || mark("-/.") != separator)
      return false;
    const Digits year = digits();
    // Such as the version 1.2.10.
    if (separator != '/' && year.count == 2 && first.count + second.count < 4) return false;
    month_ = second.value;
    if (separator != '.' && order_ == DateOrder::MonthFirst) std::swap(day_, month_);
    return set_year(year) && (separator == '.' || order_ != DateOrder::Unknown);
  }

  bool time() {
    const Digits hour = digits(2);
    const bool has_colons = mark(":") != 0;
    const Digits minute = digits(2);
    if (hour.count == 0 || minute.count != 2 || (!has_colons && !is_compact_)) return false;
    const int second = !has_colons || mark(":") != 0 ? digits(2).value : 0;
    seconds_ = minute.value * 60 + second;
    if (mark(".,") != 0) {
      double place = 1;
      for (Digits digit = digits(1); digit.count > 0; digit = digits(1))
        seconds_ += digit.value * (place /= 10);
    }
    skip(" ");
    const int half = name_among(kHalfDays);
    seconds_ += 3600.0 * (half == 0 ? hour.value : hour.value % 12 + (half - 1) * 12);
    skip_zone();
    return hour.value <= (half == 0 ? 24 : 12) && minute.value < 60 && second <= 60;
  }

  // "Z", "UTC", "+01:00" or "GMT-0500".
  void skip_zone() {
    skip(" ");
    skip("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (mark("+-") == 0) return;
    digits(2);
    mark(":");
    digits(2);
  }

  std::string_view rest_;
  DateOrder order_;
  int year_ = 1970;
  int month_ = 1;
  int day_ = 1;
  double seconds_ = 0;
  bool is_compact_ = false;
};

}  // namespace

std::optional<double> parse_date(std::string_view cell, DateOrder order) {
  if (cell.size() < 4 || cell.size() > kLongestDate) return std::nullopt;
  return DateParser(cell, order).parse();
}

}  // namespace surefit
