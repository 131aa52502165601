// Precision, recall and AUC. Each keeps a histogram of the predictions for the negative labels and
// one for the positive, from which the confusion matrix at every threshold follows.

#include <utility>

#include "core/errors.h"
#include "nn/labels.h"
#include "nn/metric.h"
#include "nn/running_mean.h"
#include "nn/weighting.h"
#include "surefit/ops.h"

namespace surefit::metrics {
namespace {

class HistogramMetric : public MetricImpl {
 public:
  void update(const Tensor& labels, const Tensor& predictions, const Tensor& sample_weight) final {
    const auto cell_of = [this](const Tensor& given, const Tensor& predicted) {
      const auto [y, p] = chosen(align(name(), given, predicted));
      return bin_of(p) + where(not_equal(y, 0), cast(bins_, DType::Int32), 0);
    };
    const Weighted cells = weigh(name(), cell_of, labels, predictions, sample_weight);
    const Tensor weights = cells.weights.defined() ? cells.weights : ones(cells.values.shape());
    counts_.add(
        scatter_add(zeros({2 * bins_}), reshape(cells.values, {-1}), reshape(weights, {-1})));
  }
  void reset() final { counts_.reset(); }

 protected:
  HistogramMetric(const std::string& name, Description description, std::int64_t bins)
      : MetricImpl(name, std::move(description), Better::Higher),
        bins_(bins),
        counts_(name + "/counts", DType::Float32, {2 * bins}) {}

  /// The labels and predictions that count.
  virtual Aligned chosen(Aligned all) const { return all; }
  /// int32, from 0 to below the number of bins.
  virtual Tensor bin_of(const Tensor& predictions) const = 0;

  Tensor negatives() const { return slice(counts_.value(), {{0, bins_}}); }
  Tensor positives() const { return slice(counts_.value(), {{bins_, 2 * bins_}}); }

 private:
  std::int64_t bins_;
  RunningSum counts_;
};

/// Bin 1 holds the predictions above the threshold.
class ThresholdMetric : public HistogramMetric {
 public:
  enum class Kind { Precision, Recall };

  ThresholdMetric(Kind kind, const ThresholdOptions& options)
      : HistogramMetric(name_for(kind, options),
                        {kind == Kind::Precision ? "Precision" : "Recall",
                         {{"thresholds", options.threshold},
                          {"class_id", or_none<std::int64_t>(options.class_id)}}},
                        2),
        kind_(kind),
        options_(options) {
    if (!(options.threshold >= 0 && options.threshold <= 1)) {
      fail("{}: the threshold must be from 0 to 1, got {}", name(), options.threshold);
    }
  }

  bool needs_probabilities() const override { return is_probability(options_.threshold); }

  Tensor result() const override {
    const auto above = [](const Tensor& bins) { return reshape(slice(bins, {{1, 2}}), {}); };
    const Tensor hits = above(positives());
    return divide_or_zero(hits,
                          kind_ == Kind::Precision ? hits + above(negatives()) : sum(positives()));
  }

 private:
  static std::string name_for(Kind kind, const ThresholdOptions& options) {
    if (!options.name.empty()) return options.name;
    return kind == Kind::Precision ? "precision" : "recall";
  }

  Aligned chosen(Aligned all) const override {
    if (!options_.class_id) return all;
    const std::int64_t id = *options_.class_id;
    const Shape& shape = all.predictions.shape();
    if (shape.size() < 2 || id < 0 || id >= shape.back()) {
      fail("{}: class_id {} is no class of predictions of shape {}", name(), id, to_string(shape));
    }
    std::vector<Slice> column(shape.size());
    column.back() = {id, id + 1};
    return {slice(all.labels, column), slice(all.predictions, column)};
  }

  Tensor bin_of(const Tensor& predictions) const override {
    return cast(predictions > options_.threshold, DType::Int32);
  }

  Kind kind_;
  ThresholdOptions options_;
};

/// Bin i holds the predictions above threshold i and not above the next. The last is empty.
class AreaMetric : public HistogramMetric {
 public:
  explicit AreaMetric(const AUCOptions& options)
      : HistogramMetric(options.name,
                        {"AUC",
                         {{"num_thresholds", options.num_thresholds},
                          {"curve", options.curve},
                          {"from_logits", options.from_logits}}},
                        checked_bins(options.num_thresholds)),
        options_(options) {
    if (options.curve != "ROC" && options.curve != "PR") {
      fail("AUC: unsupported curve \"{}\": expected ROC or PR", options.curve);
    }
  }

  bool needs_probabilities() const override { return !options_.from_logits; }

  Tensor result() const override {
    const Tensor positive = positives();
    const Tensor negative = negatives();
    const Tensor true_above = in_later_bins(positive);
    if (options_.curve == "ROC") {
      const Tensor recall = divide_or_zero(true_above + positive * 0.5, sum(positive));
      return divide_or_zero(sum(negative * recall), sum(negative));
    }
    // Davis and Goadrich's interpolation: across a bin the true positives grow in step with the
    // predicted ones, and precision is integrated along that line.
    const Tensor within = positive + negative;
    const Tensor above = in_later_bins(within);
    const Tensor slope = divide_or_zero(positive, within);
    const Tensor bend = (true_above - slope * above) * log1p(divide_or_zero(within, above));
    return divide_or_zero(sum(slope * (positive + bend)), sum(positive));
  }

 private:
  static std::int64_t checked_bins(std::int64_t count) {
    constexpr std::int64_t kMaxThresholds = 10'000;  // Reading the result takes their square.
    if (count < 2 || count > kMaxThresholds) {
      fail("AUC: num_thresholds must be from 2 to {}, got {}", kMaxThresholds, count);
    }
    return count;
  }

  static Tensor in_later_bins(const Tensor& bins) {
    const Tensor position = arange(bins.dim(0));
    return sum(where(position > expand_dims(position, 1), bins, 0.0), -1);
  }

  Tensor bin_of(const Tensor& predictions) const override {
    const Tensor p = options_.from_logits ? sigmoid(predictions) : clip(predictions, 0.0, 1.0);
    return maximum(cast(ceil(p * (options_.num_thresholds - 1)), DType::Int32) - 1, 0);
  }

  AUCOptions options_;
};

}  // namespace

Precision::Precision(const ThresholdOptions& options)
    : Metric(std::make_shared<ThresholdMetric>(ThresholdMetric::Kind::Precision, options)) {}
Recall::Recall(const ThresholdOptions& options)
    : Metric(std::make_shared<ThresholdMetric>(ThresholdMetric::Kind::Recall, options)) {}
AUC::AUC(const AUCOptions& options) : Metric(std::make_shared<AreaMetric>(options)) {}

}  // namespace surefit::metrics
