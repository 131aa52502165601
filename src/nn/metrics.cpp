// The metrics that are means, and the names of all.

#include <utility>

#include "core/tensor_impl.h"
#include "ir/notes.h"
#include "ir/site.h"
#include "nn/labels.h"
#include "nn/loss.h"
#include "nn/metric.h"
#include "nn/names.h"
#include "nn/running_mean.h"
#include "nn/weighting.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// The mean of a function's values over all batches: a rate of hits, or an error.
class MeanMetric : public MetricImpl {
 public:
  MeanMetric(const std::string& name, Description description, Better better,
             ValueFunction function)
      : MetricImpl(name, std::move(description), better),
        mean_(name, better == Better::Higher ? DType::Int64 : DType::Float32),
        function_(std::move(function)) {}

  void update(const Tensor& labels, const Tensor& predictions,
              const Tensor& sample_weight) override {
    const Weighted batch = weigh(name(), function_, labels, predictions, sample_weight);
    if (batch.weights.defined()) {
      mean_.add_weighted(sum(batch.products()), sum(batch.weights));
    } else {
      mean_.add(sum(batch.values), batch.values.size());
    }
  }
  Tensor result() const override { return mean_.result(); }
  void reset() override { mean_.reset(); }

  bool needs_probabilities() const override {
    const auto& [class_name, config] = description();
    if (class_name.empty()) return true;  // "accuracy" cuts a single output at 0.5.
    if (const auto cut = config.find("threshold"); cut != config.end())
      return is_probability(std::get<double>(cut->second));
    const auto logits = config.find("from_logits");
    return logits != config.end() && !std::get<bool>(logits->second);
  }

 private:
  RunningMean mean_;
  ValueFunction function_;
};

/// Softmax and sigmoid keep the order, so a step that has the logits need not compute it at all.
Tensor scores(const Tensor& predictions) {
  const std::optional<Logits>& logits = logits_of(predictions);
  return logits ? logits->values : predictions;
}

Tensor largest_label(std::string_view user, const Tensor& labels, const Tensor& predictions) {
  return argmax(reshape(align(user, labels, predictions).labels, predictions.shape()));
}

Tensor binary_hits(const Tensor& labels, const Tensor& predictions, double threshold) {
  const auto [y, p] = align("binary_accuracy", labels, predictions);
  return equal(y, cast(p > threshold, y.dtype()));
}

Tensor categorical_hits(const Tensor& labels, const Tensor& predictions) {
  const Tensor numbers = largest_label("categorical_accuracy", labels, predictions);
  return equal(numbers, argmax(scores(predictions)));
}

Tensor sparse_hits(const Tensor& labels, const Tensor& predictions) {
  const Tensor numbers = class_numbers("sparse_categorical_accuracy", labels, predictions);
  return equal(numbers, argmax(scores(predictions)));
}

Tensor any_hits(const Tensor& labels, const Tensor& predictions) {
  if (predictions.rank() < 2 || predictions.dim(-1) == 1) {
    return binary_hits(labels, predictions, 0.5);
  }
  if (looks_sparse(labels.shape(), predictions.shape())) return sparse_hits(labels, predictions);
  return categorical_hits(labels, predictions);
}

/// A label that is no class, or whose score is NaN, is a miss.
Tensor top_hits(const Tensor& numbers, const Tensor& predictions, std::int64_t k) {
  const Tensor all_scores = scores(predictions);
  const Tensor chosen = one_hot(numbers, predictions.dim(-1), DType::Bool);
  const Tensor own = sum(where(chosen, all_scores, 0.0), -1, true);
  const Tensor scored = any(logical_and(chosen, logical_not(is_nan(all_scores))), -1);
  return logical_and(scored, sum(all_scores > own, -1) < k);
}

std::shared_ptr<MetricImpl> accuracy(const std::string& name, Description description,
                                     ValueFunction hits) {
  return std::make_shared<MeanMetric>(name, std::move(description), MetricImpl::Better::Higher,
                                      std::move(hits));
}

std::shared_ptr<MetricImpl> top_k(const std::string& name, const char* class_name, std::int64_t k,
                                  decltype(&class_numbers) numbers_of) {
  if (k < 1) fail("{}: k must be at least 1, got {}", class_name, k);
  return accuracy(name, {class_name, {{"k", k}}},
                  [=](const Tensor& labels, const Tensor& predictions) {
                    return top_hits(numbers_of(name, labels, predictions), predictions, k);
                  });
}

std::shared_ptr<MetricImpl> mean_loss(const std::string& name, const LossImpl& loss) {
  Description description = loss.description;
  description.config.erase("reduction");
  return std::make_shared<MeanMetric>(name, std::move(description), MetricImpl::Better::Lower,
                                      loss.values);
}

struct AnyAccuracy : Metric {
  explicit AnyAccuracy(const std::string& name) : Metric(accuracy(name, {}, any_hits)) {}
};

using Factory = Metric (*)(const std::string& name);

template <class Made, auto... Arguments>
Metric named(const std::string& name) {
  return Made(Arguments..., name);
}
template <class Made>
Metric named_by_options(const std::string& name) {
  return Made({.name = name});
}
Metric binary_named(const std::string& name) { return metrics::BinaryAccuracy(0.5, name); }
Metric loss_named(const std::string& name) { return metrics::MeanLoss(name, name); }

constexpr Named<Factory> kMetrics[] = {
    {"accuracy", named<AnyAccuracy>, "acc"},
    {"binary_accuracy", binary_named},
    {"categorical_accuracy", named<metrics::CategoricalAccuracy>},
    {"sparse_categorical_accuracy", named<metrics::SparseCategoricalAccuracy>},
    {"top_k_categorical_accuracy", named<metrics::TopKCategoricalAccuracy, 5>},
    {"sparse_top_k_categorical_accuracy", named<metrics::SparseTopKCategoricalAccuracy, 5>},
    {"precision", named_by_options<metrics::Precision>},
    {"recall", named_by_options<metrics::Recall>},
    {"auc", named_by_options<metrics::AUC>},
    {"binary_crossentropy", loss_named, "bce"},
    {"categorical_crossentropy", loss_named},
    {"sparse_categorical_crossentropy", loss_named},
    {"huber", loss_named},
    {"mean_absolute_error", loss_named, "mae"},
    {"mean_squared_error", loss_named, "mse"},
};

Notes::Metric note_of(const MetricImpl& metric) {
  Notes::Metric note{metric.description().class_name, metric.name()};
  for (const auto& [key, value] : metric.description().config) {
    const auto* number = std::get_if<double>(&value);
    if (key.starts_with("threshold") && number != nullptr) note.threshold = *number;
    if (key == "k") note.top = static_cast<int>(std::get<std::int64_t>(value));
    if (key == "from_logits") note.from_logits = std::get<bool>(value);
  }
  return note;
}

}  // namespace

Metric::Metric(std::shared_ptr<MetricImpl> impl) : impl_(std::move(impl)) {}
Metric::Metric(const std::string& name)
    : Metric(look_up<Factory>("metric", name, kMetrics).value(name)) {}

const std::string& Metric::name() const { return impl_->name(); }
Tensor Metric::result() const { return impl_->result(); }
void Metric::reset_state() const { impl_->reset(); }

void Metric::update_state(const Tensor& labels, const Tensor& predictions,
                          const Tensor& sample_weight) const {
  const SiteScope site(Site::Part::Metric, name());
  note_metric(note_of(*impl_), labels, predictions);
  impl_->update(labels, predictions, sample_weight);
}

namespace metrics {

BinaryAccuracy::BinaryAccuracy(double threshold, const std::string& name)
    : Metric(accuracy(name, {"BinaryAccuracy", {{"threshold", threshold}}},
                      [threshold](const Tensor& labels, const Tensor& predictions) {
                        return binary_hits(labels, predictions, threshold);
                      })) {}

CategoricalAccuracy::CategoricalAccuracy(const std::string& name)
    : Metric(accuracy(name, {"CategoricalAccuracy"}, categorical_hits)) {}

SparseCategoricalAccuracy::SparseCategoricalAccuracy(const std::string& name)
    : Metric(accuracy(name, {"SparseCategoricalAccuracy"}, sparse_hits)) {}

TopKCategoricalAccuracy::TopKCategoricalAccuracy(std::int64_t k, const std::string& name)
    : Metric(top_k(name, "TopKCategoricalAccuracy", k, largest_label)) {}

SparseTopKCategoricalAccuracy::SparseTopKCategoricalAccuracy(std::int64_t k,
                                                             const std::string& name)
    : Metric(top_k(name, "SparseTopKCategoricalAccuracy", k, class_numbers)) {}

MeanLoss::MeanLoss(const Loss& loss, const std::string& name)
    : Metric(mean_loss(name.empty() ? loss.name() : name, LossImpl::of(loss))) {}

}  // namespace metrics
}  // namespace surefit
