// Metrics that do not fit the outputs or the labels, and so report a number that means nothing.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "diagnostics/guards/rules.h"
#include "ops/records.h"

namespace surefit::guards {
namespace {

bool is_among(std::string_view kind, std::initializer_list<std::string_view> kinds) {
  return std::ranges::find(kinds, kind) != kinds.end();
}

/// One metric, with what it is given.
class MetricCase {
 public:
  MetricCase(const GraphAnalysis& step, const Notes::Metric& metric, const DataSample& data)
      : metric_(metric),
        output_(step.graph().producer(step.origin(metric.predictions))),
        kind_(metric.kind) {
    const Shape& shape = step.graph().type(metric.predictions).shape;
    units_ = shape.size() > 1 ? shape.back() : 1;
    numbered_ =
        units_ > 1 && step.size_of(metric.labels) * units_ == step.size_of(metric.predictions);
    aligned_ = step.size_of(metric.labels) == step.size_of(metric.predictions);
    if (kind_.empty()) {
      kind_ = units_ == 1 ? "BinaryAccuracy"
              : numbered_ ? "SparseCategoricalAccuracy"
                          : "CategoricalAccuracy";
    }
    logits_ = !is_one_of(output_, {&kSoftmax, &kSigmoid}) &&
              std::ranges::any_of(step.objectives(), [&](const Objective& loss) {
                return loss.from_logits && loss.output == output_;
              });
    const std::optional<std::size_t> array = step.array_behind(metric.labels);
    if (array && *array < data.arrays.size() && data.arrays[*array].values.defined()) {
      const Tensor& labels = data.arrays[*array].values;
      constexpr std::int64_t kValuesRead = 1 << 14;
      const Excerpt some(
          labels, spread_rows({{labels}, 0, labels.dim(0)}, kValuesRead / row_width(labels) + 1));
      for (std::int64_t i = 0; i < some.rows(); ++i)
        labels_.insert(labels_.end(), some.row(i).begin(), some.row(i).end());
    }
  }

  Findings judge() const {
    for (const auto rule : {&MetricCase::on_amounts, &MetricCase::on_shapes,
                            &MetricCase::on_outputs, &MetricCase::on_sets}) {
      if (Findings found = (this->*rule)(); !found.empty()) return found;
    }
    return {};
  }

 private:
  bool thresholds() const {
    return metric_.top == 0 &&
           is_among(kind_, {"BinaryAccuracy", "Precision", "Recall", "TruePositives",
                            "TrueNegatives", "FalsePositives", "FalseNegatives", "BinaryIoU"});
  }
  bool takes_largest() const {
    return is_among(kind_, {"CategoricalAccuracy", "TopKCategoricalAccuracy"});
  }
  bool takes_numbers() const {
    return is_among(kind_, {"SparseCategoricalAccuracy", "SparseTopKCategoricalAccuracy"});
  }
  bool takes_probabilities() const {
    return is_among(kind_,
                    {"AUC", "BinaryCrossentropy", "CategoricalCrossentropy",
                     "SparseCategoricalCrossentropy", "PrecisionAtRecall", "RecallAtPrecision",
                     "SensitivityAtSpecificity", "SpecificityAtSensitivity"});
  }

  template <class Test>
  double share_of_labels(const Test& test) const {
    return static_cast<double>(std::ranges::count_if(labels_, test)) /
           static_cast<double>(std::max<std::size_t>(labels_.size(), 1));
  }

  /// The share of the rows of labels that are neither one class nor shares of one.
  double share_without_one_class() const {
    const std::int64_t rows = std::ssize(labels_) / units_;
    double others = 0;
    for (std::int64_t i = 0; i < rows; ++i) {
      const auto row = std::span(labels_).subspan(i * units_, units_);
      const auto marked = std::ranges::count_if(row, [](double y) { return y > 0; });
      const double total = std::accumulate(row.begin(), row.end(), 0.0);
      others += marked > 1 && std::abs(total - 1) > 0.02 ? 1 : 0;
    }
    return others / static_cast<double>(std::max<std::int64_t>(rows, 1));
  }

  Findings found(const std::string& fault, std::string fix) const {
    return {{"metric-mismatch", Severity::Warning,
             fmt::format("the metric \"{}\" {}", metric_.name, fault), std::move(fix)}};
  }

  Findings on_amounts() const {
    const bool is_binary = kind_ == "BinaryAccuracy";
    const double amounts = share_of_labels([&](double y) {
      return std::isfinite(y) && (is_binary ? y != 0 && y != 1 : y != std::floor(y));
    });
    const bool compares = is_binary || kind_ == "Accuracy" || takes_numbers();
    const bool ranks_amounts = takes_largest() && aligned_ && units_ > 1 && amounts > 0.05 &&
                               share_without_one_class() > 0.2;
    if (!(compares && amounts > 0.2) && !ranks_amounts) return {};
    const auto [low, high] = std::ranges::minmax(labels_);
    return found(fmt::format("counts rows whose class is right, but the labels are {} from {:g} "
                             "to {:g}, so it means nothing",
                             is_binary ? "not only 0 and 1: they run" : "amounts", low, high),
                 is_binary && low == -1 && high == 1
                     ? "give the two classes the labels 0 and 1"
                     : "for amounts use a metric such as mean_absolute_error");
  }

  Findings on_shapes() const {
    constexpr const char* kByShapes = "use the name \"accuracy\", which goes by the shapes";
    if ((takes_largest() || takes_numbers()) && units_ == 1)
      return found("takes the largest of one output, which is always the first", kByShapes);
    if ((takes_largest() || takes_numbers()) && metric_.top >= units_) {
      return found(
          fmt::format("counts the best {} of {} classes, and so is always 1", metric_.top, units_),
          "give it a k below the number of classes");
    }
    const bool elementwise =
        thresholds() || is_among(kind_, {"Accuracy", "AUC", "MeanSquaredError", "MeanAbsoluteError",
                                         "RootMeanSquaredError"});
    const bool scores_classes = logits_ || is_one_of(output_, {&kSoftmax});
    if (numbered_ && scores_classes && (takes_largest() || elementwise)) {
      return found(
          fmt::format("needs a label for each of the {} outputs, but gets one class number",
                      units_),
          "use sparse_categorical_accuracy, or give one-hot labels");
    }
    return {};
  }

  Findings on_outputs() const {
    if (kind_ == "Accuracy" &&
        is_one_of(output_, {&kSoftmax, &kSigmoid, &kAdd, &kMatmul, &kTanh})) {
      return found(
          "counts outputs that equal their label exactly, which scores and probabilities "
          "hardly ever do",
          "use the name \"accuracy\" in place of the class Accuracy");
    }
    if (kind_ == "BinaryAccuracy" && units_ > 2 && is_one_of(output_, {&kSoftmax})) {
      return found(fmt::format("scores each of the {} classes alone, so naming none is {:.0f}% "
                               "accurate",
                               units_, 100 - 100 / static_cast<double>(units_)),
                   "use categorical_accuracy");
    }
    if (logits_ && thresholds() && metric_.threshold == 0.5) {
      return found(fmt::format("cuts at 0.5 as for probabilities, but {} gives logits, whose "
                               "middle is 0",
                               to_string(output_->site)),
                   "give the metric a threshold of 0, or end the model with the activation and set "
                   "the loss's from_logits to false");
    }
    if (logits_ && takes_probabilities() && !metric_.from_logits) {
      return found(
          fmt::format("takes probabilities, but {} gives logits, which it clips to 0 and 1",
                      to_string(output_->site)),
          "set the metric's from_logits to true, or end the model with the activation and "
          "set the loss's to false");
    }
    return {};
  }

  Findings on_sets() const {
    if (kind_ != "CategoricalAccuracy" || !aligned_) return {};
    const double several = share_without_one_class();
    if (several <= 0.2) return {};
    return found(
        fmt::format("compares only the largest output with the first label, but {:.0f}% of "
                    "the rows have several",
                    100 * several),
        "for classes that can hold together, use binary_accuracy, precision or recall");
  }

  const Notes::Metric& metric_;
  const Node* output_;
  std::string kind_;
  std::int64_t units_;
  bool numbered_;  ///< Whether there is one label for all the units.
  bool aligned_;   ///< Whether there is one for each.
  bool logits_;
  std::vector<double> labels_;
};

}  // namespace

Findings judge_metrics(const GraphAnalysis& step, const DataSample& training) {
  for (const Notes::Metric& metric : step.notes().metrics) {
    if (step.graph().producer(step.origin(metric.predictions)) == nullptr) continue;
    if (Findings found = MetricCase(step, metric, training).judge(); !found.empty()) return found;
  }
  return {};
}

}  // namespace surefit::guards
