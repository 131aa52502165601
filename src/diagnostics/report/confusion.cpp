#include "diagnostics/report/confusion.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace surefit {
namespace {

std::int64_t largest_of(std::span<const float> row) {
  return std::ranges::max_element(row) - row.begin();
}

}  // namespace

bool Confusion::add(const Tensor& labels, const Tensor& scores) {
  const std::int64_t width = scores.rank() > 1 ? scores.dim(-1) : 1;
  if (width == 0) return false;
  const std::int64_t rows = scores.size() / width;
  const bool numbered = labels.size() == rows;
  if (!numbered && labels.shape() != scores.shape()) return false;
  const auto given = labels.to_vector<float>();
  const auto scored = scores.to_vector<float>();
  if (std::ranges::any_of(scored, [](float score) { return std::isnan(score); })) return false;

  classes = std::max<std::int64_t>(width, 2);
  for (std::int64_t i = 0; i < rows; ++i) {
    double truth = 0;
    if (numbered) {
      truth = std::round(given[i]);
    } else {
      const auto row = std::span(given).subspan(i * width, width);
      const double sum = std::accumulate(row.begin(), row.end(), 0.0);
      if (sum == 0) continue;                         // Padding.
      if (!(std::abs(sum - 1) < 0.01)) return false;  // Several classes at once.
      truth = static_cast<double>(largest_of(row));
    }
    if (!(truth >= 0 && truth < static_cast<double>(classes))) continue;  // One that is ignored.
    const auto row = std::span(scored).subspan(i * width, width);
    const std::int64_t predicted = width > 1 ? largest_of(row) : row[0] > threshold ? 1 : 0;
    ++counts[{static_cast<std::int64_t>(truth), predicted}];
    ++total;
  }
  return true;
}

bool Confusion::full() const {
  constexpr std::int64_t kMostLabels = 1'000'000;
  return total >= kMostLabels;
}

Finding no_confusion(const std::string& cause) {
  return {"no-confusion-matrix", Severity::Info, "the data could not be predicted: " + cause, ""};
}

}  // namespace surefit
