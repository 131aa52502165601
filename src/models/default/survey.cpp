#include "models/default/survey.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/dataset.h"
#include "data/moments.h"
#include "keras/model_samples.h"

namespace surefit::default_model {
namespace {

using LabelKind = LabelSurvey::Kind;

void add_run(std::vector<Run>& runs, const InputPart& part) {
  if (!runs.empty() && runs.back().start + runs.back().width == part.start) {
    runs.back().width += part.width;
  } else {
    runs.push_back({part.start, part.width});
  }
}

InputSurvey laid_out(const DatasetImpl& data) {
  InputSurvey survey{data.types[0].shape};
  if (!data.is_of_files()) {
    survey.number_runs = {{0, element_count(survey.shape)}};
    return survey;
  }
  const Encoding& encoding = *data.encoding;
  if (encoding.has(ColumnEncoding::Kind::Image) || encoding.text.form == TextForm::Ids)
    fail("{}: there is no default model for these samples; give a MODEL", data.name);
  for (const InputPart& part : input_layout(encoding)) {
    if (part.kind == InputPart::Kind::OneHot) {
      add_run(survey.one_hot_runs, part);
    } else if (part.kind == InputPart::Kind::Index) {
      survey.indices.push_back(part);
    } else if (part.kind == InputPart::Kind::Text) {
      const std::int64_t words = std::ssize(encoding.columns[part.column].values);
      survey.texts.push_back({{part.start + 2, words}, std::vector<float>(words)});
    } else {
      add_run(survey.number_runs, part);
    }
  }
  return survey;
}

/// Until the survey is finished, `idf` counts the rows that have each word.
void add_row(InputSurvey& survey, const float* row) {
  auto number = survey.numbers.begin();
  for (const Run& run : survey.number_runs) {
    for (std::int64_t i = run.start; i < run.start + run.width; ++i, ++number) {
      if (std::isfinite(row[i])) number->sorted.push_back(row[i]);
    }
  }
  for (TextSurvey& text : survey.texts) {
    for (std::int64_t i = 0; i < text.words.width; ++i) text.idf[i] += row[text.words.start + i];
  }
}

bool is_flag(float label) { return label == 0 || label == 1; }

/// How many of the labels each class has. Empty unless all are numbers of classes.
std::vector<double> count_classes(const std::vector<float>& labels, std::int64_t classes) {
  constexpr float kMostClasses = 100'000;
  std::vector<double> counts(classes);
  for (const float label : labels) {
    if (!(label >= 0 && label < kMostClasses && label == std::floor(label))) return {};
    const auto number = static_cast<std::size_t>(label);
    counts.resize(std::max(counts.size(), number + 1));
    ++counts[number];
  }
  return counts;
}

/// Counts and ages are whole numbers too, but thin out towards their ends.
bool look_like_classes(const std::vector<double>& counts) {
  constexpr std::size_t kFew = 11;
  if (counts.size() <= kFew) return !counts.empty();
  const double mean =
      std::reduce(counts.begin(), counts.end()) / static_cast<double>(counts.size());
  return *std::min_element(counts.begin() + 1, counts.end()) * 4 >= mean;
}

void survey_amounts(LabelSurvey& survey, const std::vector<float>& labels) {
  constexpr double kTail = 0.02;
  for (std::int64_t column = 0; column < survey.outputs; ++column) {
    NumberSurvey amounts;
    for (std::size_t i = column; i < labels.size(); i += survey.outputs) {
      if (std::isfinite(labels[i])) amounts.sorted.push_back(labels[i]);
    }
    if (amounts.sorted.empty()) amounts.sorted = {0};
    std::ranges::sort(amounts.sorted);
    // Labels that are nearly all the same have nothing but their tails.
    const double tail = amounts.quantile(kTail) < amounts.quantile(1 - kTail) ? kTail : 0;
    const double low = amounts.quantile(tail);
    const double high = amounts.quantile(1 - tail);
    Moments moments;
    for (const double amount : amounts.sorted) moments.add(std::clamp(amount, low, high));
    ColumnEncoding scale;
    moments.store_in(scale, true);
    survey.scaling.mean.push_back(scale.shift);
    survey.scaling.deviation.push_back(scale.scale);
    survey.has_outliers |= std::max(amounts.quantile(1) - high, low - amounts.quantile(0)) >
                           kOutlyingLabel * scale.scale;
  }
}

LabelSurvey survey_rows_of_flags(const std::vector<float>& labels, std::int64_t width,
                                 bool may_be_one_hot) {
  LabelSurvey survey{may_be_one_hot ? LabelKind::OneHot : LabelKind::Flags, width,
                     std::vector<double>(width)};
  for (auto row = labels.begin(); row != labels.end(); row += width) {
    if (std::count(row, row + width, 1.0F) != 1) survey.kind = LabelKind::Flags;
    for (std::int64_t i = 0; i < width; ++i) survey.counts[i] += row[i];
  }
  return survey;
}

}  // namespace

double NumberSurvey::quantile(double share) const {
  return sorted[std::llround(share * static_cast<double>(sorted.size() - 1))];
}

double NumberSurvey::deviation() const {
  Moments moments;
  for (const float value : sorted) moments.add(value);
  ColumnEncoding scale;
  moments.store_in(scale, true);
  return scale.scale;
}

double NumberSurvey::spread() const {
  const double middle = quantile(0.75) - quantile(0.25);
  return middle > 0 ? middle : (quantile(1) - quantile(0)) / 2;
}

std::vector<double> NumberSurvey::bin_edges(std::int64_t count) const {
  std::vector<double> edges;
  std::ranges::unique_copy(sorted, std::back_inserter(edges));
  if (std::ssize(edges) <= count + 1) return edges;
  edges.clear();
  // The outer bins leave out their last quarter, which may reach to an outlier.
  const auto bins = static_cast<double>(count);
  for (std::int64_t i = 0; i <= count; ++i) {
    const double edge = quantile(std::clamp(static_cast<double>(i), 0.25, bins - 0.25) / bins);
    if (edges.empty() || edge > edges.back()) edges.push_back(edge);
  }
  if (edges.size() > 1) return edges;
  return {quantile(0), quantile(1)};
}

InputSurvey survey_inputs(const Dataset& training) {
  constexpr std::int64_t kMostRows = 1 << 15;
  constexpr std::int64_t kMostNumbers = 1 << 22;
  constexpr std::int64_t kValuesInABatch = 1 << 18;
  InputSurvey survey = laid_out(DatasetImpl::of(training));
  for (const Run& run : survey.number_runs)
    survey.numbers.resize(survey.numbers.size() + run.width);
  const Dataset sample = sample_of(
      training,
      std::clamp<std::int64_t>(kMostNumbers / (std::ssize(survey.numbers) + 1), 64, kMostRows));
  const std::int64_t width = element_count(survey.shape);
  if (width == 0) fail("{}: the samples hold no values", DatasetImpl::of(training).name);
  for (const Samples& batch : sample.batch(1 + kValuesInABatch / width).batches()) {
    const std::vector<float> values = batch.x.to_vector<float>();
    for (std::size_t at = 0; at < values.size(); at += width) add_row(survey, &values[at]);
  }
  for (NumberSurvey& number : survey.numbers) {
    if (number.sorted.empty()) number.sorted = {0};
    std::ranges::sort(number.sorted);
  }
  for (TextSurvey& text : survey.texts) {
    for (float& rows : text.idf)
      rows = 1 + std::log(static_cast<float>(sample.size() + 1) / (rows + 1));
  }
  return survey;
}

LabelSurvey survey_labels(const Dataset& training, const std::vector<Dataset>& others,
                          const DataOptions& options) {
  const DatasetImpl& data = DatasetImpl::of(training);
  const Shape& shape = data.types.at(1).shape;
  if (shape.size() > 1 || element_count(shape) == 0) {
    fail("{}: there is no default model for labels of shape {}; give a MODEL", data.name,
         to_string(shape));
  }
  const std::int64_t width = element_count(shape);
  const std::vector<float> labels = labels_of(training);
  if (data.is_of_files()) {
    if (const std::int64_t classes = std::ssize(data.encoding->classes); classes > 0)
      return {LabelKind::Classes, classes, count_classes(labels, classes)};
    if (data.encoding->labels_are_flags) return survey_rows_of_flags(labels, width, false);
  } else if (!options.regression && width > 1) {
    if (std::ranges::all_of(labels, is_flag)) return survey_rows_of_flags(labels, width, true);
  } else if (!options.regression) {
    std::vector<float> all = labels;
    for (const Dataset& other : others)
      std::ranges::copy(labels_of(other), std::back_inserter(all));
    const std::vector<double> counts = count_classes(all, 2);
    if (options.classification ? !counts.empty() : look_like_classes(counts))
      return {LabelKind::Classes, std::ssize(counts), count_classes(labels, std::ssize(counts))};
    if (options.classification)
      fail("{}: the labels of arrays are classes only if they are whole numbers from 0", data.name);
  }
  LabelSurvey survey{LabelKind::Amounts, width};
  survey_amounts(survey, labels);
  return survey;
}

}  // namespace surefit::default_model
