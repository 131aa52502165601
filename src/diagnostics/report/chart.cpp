// Positions are percentages of the plot, so it stretches to any width while text and strokes keep
// their size.

#include "diagnostics/report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "diagnostics/report/markup.h"

namespace surefit::html {
namespace {

/// False for NaN, and for what would overflow an axis.
bool drawable(double value) { return std::abs(value) < 1e300; }

/// 1, 2 or 5 times a power of ten, and no less than `least`.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

/// Short enough for the margin of a plot, as in "250k".
std::string tick_label(double value) {
  const double size = std::abs(value);
  if (size < 1e4 || size >= 1e9) return fmt::format("{:g}", value);
  return size < 1e6 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}M", value / 1e6);
}

struct Range {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  double percent_at(double value) const {
    return high > low ? 100 * (value - low) / (high - low) : 50;
  }
};

/// Runs from one round number to another, or from one power of ten to another.
class ValueAxis {
 public:
  explicit ValueAxis(Range values)
      : logarithmic_(values.low > 0 && values.high > 200 * values.low) {
    if (logarithmic_) values = {std::log10(values.low), std::log10(values.high)};
    const double size = std::max(std::abs(values.low), std::abs(values.high));
    if (values.high - values.low <= size * 1e-5 + 1e-300) {
      const double margin = size > 1e-300 ? size / 10 : 1;
      values = {values.low == 0 ? 0 : values.low - margin, values.high + margin};
    }
    step_ = std::max(round_step((values.high - values.low) / 5), logarithmic_ ? 1.0 : 0.0);
    range_ = {std::floor(values.low / step_) * step_, std::ceil(values.high / step_) * step_};
  }

  bool logarithmic() const { return logarithmic_; }
  double y(double value) const {
    return 100 - range_.percent_at(logarithmic_ ? std::log10(value) : value);
  }

  /// With `across`, the axis is also the horizontal one.
  std::string grid(bool across = false) const {
    std::string svg;
    for (auto i = std::llround(range_.low / step_); i <= std::llround(range_.high / step_); ++i) {
      const double tick = static_cast<double>(i) * step_;
      const double value = logarithmic_ ? std::pow(10, tick) : tick;
      if (across) {
        svg += fmt::format(R"(<text class="x" x="{:.2f}%" y="100%" dy="18">{}</text>)",
                           range_.percent_at(tick), tick_label(value));
      }
      svg += fmt::format(R"(<line x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                         R"(<text class="y" x="-8" y="{0:.2f}%">{1}</text>)",
                         100 - range_.percent_at(tick), tick_label(value));
    }
    return svg;
  }

 private:
  bool logarithmic_;
  double step_ = 1;
  Range range_;
};

/// Epochs are shown from 1.
std::string epoch_labels(const Range& epochs) {
  const auto label = [&](std::int64_t shown) {
    return fmt::format(R"(<text class="x" x="{:.2f}%" y="100%" dy="18">{}</text>)",
                       epochs.percent_at(static_cast<double>(shown - 1)), count(shown));
  };
  const auto first = std::llround(epochs.low) + 1;
  const auto step = std::llround(round_step(std::max((epochs.high - epochs.low) / 5, 1.0)));
  std::string svg = label(first) + R"(<text class="y" x="-12" y="100%" dy="14">epoch</text>)";
  for (auto at = (first / step + 1) * step; at <= std::llround(epochs.high) + 1; at += step) {
    if (2 * (at - first) > step) svg += label(at);
  }
  return svg;
}

struct Point {
  double x;
  double y;
};

/// Keeps the ends, and the highest and lowest point of each narrow column, so no spike is lost.
std::string path_through(const std::vector<Point>& points) {
  constexpr double kColumnsPerPercent = 3;
  if (points.empty()) return "";
  std::string path = fmt::format("M{:.2f} {:.2f}", points[0].x, points[0].y);
  const auto add = [&](const Point& to) { path += fmt::format("L{:.2f} {:.2f}", to.x, to.y); };
  const auto column = [](const Point& at) { return static_cast<int>(at.x * kColumnsPerPercent); };
  for (auto first = points.begin() + 1; first != points.end();) {
    const auto last = std::find_if(first, points.end(),
                                   [&](const Point& at) { return column(at) != column(*first); });
    const auto [top, bottom] = std::ranges::minmax_element(first, last, {}, &Point::y);
    add(*std::min(top, bottom));
    if (top != bottom) add(*std::max(top, bottom));
    first = last;
  }
  add(points.back());  // This also makes a dot of a lone point.
  return path;
}

/// The line breaks at a value that is not finite, and a cross above the plot marks the place.
std::string line(const Series& series, std::string_view kind, const Range& epochs,
                 const ValueAxis& axis) {
  std::string path;
  std::string marks;
  std::vector<Point> unbroken;
  double last_break = -100;
  double last_cross = -100;
  for (const auto& [epoch, value] : series) {
    const double x = epochs.percent_at(static_cast<double>(epoch));
    if (drawable(value)) {
      unbroken.push_back({x, axis.y(value)});
    } else if (x - last_break >= 0.5) {
      path += path_through(std::exchange(unbroken, {}));
      last_break = x;
      if (x - last_cross < 5) continue;  // Closer ones would merge into a line.
      marks += fmt::format(R"(<text class="gap" x="{:.2f}%" y="-4">×</text>)", x);
      last_cross = x;
    }
  }
  if (!unbroken.empty()) {
    marks += fmt::format(R"(<circle cx="{:.2f}%" cy="{:.2f}%" r="3.5"/>)", unbroken.back().x,
                         unbroken.back().y);
  }
  return fmt::format(R"(<g class="{}"><svg viewBox="0 0 100 100" preserveAspectRatio="none">)"
                     R"(<path d="{}"/></svg>{}</g>)",
                     kind, path + path_through(unbroken), marks);
}

const Series::value_type* lowest_of(const Series& series) {
  const Series::value_type* lowest = nullptr;
  for (const auto& entry : series) {
    if (drawable(entry.second) && (lowest == nullptr || entry.second < lowest->second)) {
      lowest = &entry;
    }
  }
  return lowest;
}

}  // namespace

std::string figure(const Chart& chart) {
  std::vector<std::pair<std::string_view, const Series*>> lines{{"training", chart.training},
                                                                {"validation", chart.validation}};
  std::erase_if(lines, [](const auto& each) { return !each.second || each.second->empty(); });
  if (lines.empty()) return "";
  Range epochs;
  Range values;
  bool gaps = false;
  for (const auto& [kind, series] : lines) {
    for (const auto& [epoch, value] : *series) {
      epochs.include(static_cast<double>(epoch));
      if (drawable(value)) values.include(value);
      gaps |= !drawable(value);
    }
  }
  if (chart.from_zero || values.low > values.high) values.include(0);
  const ValueAxis axis(values);

  std::string plot = axis.grid() + epoch_labels(epochs);
  std::string keys;
  for (const auto& [kind, series] : lines) {
    plot += line(*series, kind, epochs, axis);
    keys += fmt::format(R"(<span class="key {0}">{0}</span>)", kind);
  }
  std::string note = axis.logarithmic() ? "Log scale." : "";
  const auto* lowest =
      chart.marks_lowest && chart.validation ? lowest_of(*chart.validation) : nullptr;
  if (lowest != nullptr && chart.validation->size() > 1) {
    plot +=
        fmt::format(R"(<circle class="lowest" cx="{:.2f}%" cy="{:.2f}%" r="6"/>)",
                    epochs.percent_at(static_cast<double>(lowest->first)), axis.y(lowest->second));
    note += fmt::format(" Lowest validation: {1} in epoch {0}.", count(lowest->first + 1),
                        number(lowest->second));
  }
  if (gaps) note += R"( <span class="gap">×</span>&nbsp;marks NaN or infinity.)";
  return fmt::format(R"(<figure><figcaption><h3>{0}</h3>{1}</figcaption><div class="plot">)"
                     R"(<svg role="img" aria-label="{0} by epoch">{2}</svg></div>)"
                     R"(<p class="note">{3}</p></figure>)",
                     text(chart.title), chart.validation ? keys : "", plot, note);
}

std::string figure(std::string_view title, const Regression::Output& output) {
  Range values;
  for (const auto& [actual, predicted] : output.points) {
    values.include(actual);
    values.include(predicted);
  }
  const ValueAxis axis(values);
  // Each is a path of its own, so that they darken where they overlap.
  std::string dots;
  for (const auto& [actual, predicted] : output.points)
    dots += fmt::format(R"(<path d="M{:.1f} {:.1f}h0"/>)", 100 - axis.y(actual), axis.y(predicted));
  return fmt::format(
      R"(<figure><figcaption><h3>{0} <span class="quiet">predicted, against actual</span></h3>)"
      R"(</figcaption><div class="plot square"><svg role="img" aria-label="{0}, predicted )"
      R"(against actual">{1}<line class="exact" y1="100%" x2="100%"/><svg class="training" )"
      R"(viewBox="0 0 100 100" preserveAspectRatio="none">{2}</svg></svg></div>)"
      R"(<p class="note">R² {3}, MAE {4}, RMSE {5}.{6}</p></figure>)",
      text(title), axis.grid(true), dots, number(output.r2()), number(output.mean_absolute_error()),
      number(output.root_mean_squared_error()), axis.logarithmic() ? " Log scale." : "");
}

}  // namespace surefit::html
