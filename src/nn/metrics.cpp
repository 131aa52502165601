#include "surefit/metrics.h"

#include <functional>
#include <utility>

#include "core/tensor_impl.h"
#include "nn/labels.h"
#include "nn/loss.h"
#include "nn/names.h"
#include "nn/running_mean.h"
#include "surefit/ops.h"

namespace surefit {

class MetricImpl {
 public:
  virtual ~MetricImpl() = default;
  MetricImpl(const MetricImpl&) = delete;
  MetricImpl& operator=(const MetricImpl&) = delete;

  const std::string& name() const { return name_; }
  virtual void update(const Tensor& labels, const Tensor& predictions) = 0;
  virtual Tensor result() const = 0;
  virtual void reset() = 0;

 protected:
  explicit MetricImpl(std::string name) : name_(std::move(name)) {}

 private:
  std::string name_;
};

namespace {

/// The mean of a function's values over all batches.
class MeanMetric : public MetricImpl {
 public:
  using Function = std::function<Tensor(const Tensor& labels, const Tensor& predictions)>;

  MeanMetric(const std::string& name, DType total, Function function)
      : MetricImpl(name), mean_(name, total), function_(std::move(function)) {}

  void update(const Tensor& labels, const Tensor& predictions) override {
    const Tensor values = function_(labels, predictions);
    mean_.add(sum(values), values.size());
  }
  Tensor result() const override { return mean_.result(); }
  void reset() override { mean_.reset(); }

 private:
  RunningMean mean_;
  Function function_;
};

/// Softmax keeps the order, so a step that has the logits need not compute it at all.
Tensor predicted_class(const Tensor& predictions) {
  const std::optional<Logits>& logits = logits_of(predictions);
  return argmax(logits && logits->kind == Logits::Kind::Softmax ? logits->values : predictions);
}

Tensor binary_hits(const Tensor& labels, const Tensor& predictions, double threshold) {
  const auto [y, p] = align("binary_accuracy", labels, predictions);
  return equal(y, cast(p > threshold, y.dtype()));
}

Tensor categorical_hits(const Tensor& labels, const Tensor& predictions) {
  const Tensor y = align("categorical_accuracy", labels, predictions).labels;
  return equal(argmax(reshape(y, predictions.shape())), predicted_class(predictions));
}

Tensor sparse_hits(const Tensor& labels, const Tensor& predictions) {
  const Tensor numbers = class_numbers("sparse_categorical_accuracy", labels, predictions);
  return equal(numbers, predicted_class(predictions));
}

Tensor half_way_hits(const Tensor& labels, const Tensor& predictions) {
  return binary_hits(labels, predictions, 0.5);
}

Tensor any_hits(const Tensor& labels, const Tensor& predictions) {
  if (predictions.rank() < 2 || predictions.dim(-1) == 1) return half_way_hits(labels, predictions);
  if (looks_sparse(labels.shape(), predictions.shape())) return sparse_hits(labels, predictions);
  return categorical_hits(labels, predictions);
}

std::shared_ptr<MetricImpl> accuracy(const std::string& name, MeanMetric::Function hits) {
  return std::make_shared<MeanMetric>(name, DType::Int64, std::move(hits));
}

std::shared_ptr<MetricImpl> mean_loss(const std::string& name, const Loss& loss) {
  return std::make_shared<MeanMetric>(name, DType::Float32, LossImpl::of(loss).values);
}

using Factory = std::shared_ptr<MetricImpl> (*)(const std::string& name);

template <auto Hits>
std::shared_ptr<MetricImpl> accuracy_named(const std::string& name) {
  return accuracy(name, Hits);
}
std::shared_ptr<MetricImpl> loss_named(const std::string& name) { return mean_loss(name, name); }

constexpr Named<Factory> kMetrics[] = {
    {"accuracy", accuracy_named<any_hits>, "acc"},
    {"binary_accuracy", accuracy_named<half_way_hits>},
    {"categorical_accuracy", accuracy_named<categorical_hits>},
    {"sparse_categorical_accuracy", accuracy_named<sparse_hits>},
    {"binary_crossentropy", loss_named, "bce"},
    {"categorical_crossentropy", loss_named},
    {"sparse_categorical_crossentropy", loss_named},
    {"mean_squared_error", loss_named, "mse"},
};

}  // namespace

Metric::Metric(std::shared_ptr<MetricImpl> impl) : impl_(std::move(impl)) {}
Metric::Metric(const std::string& name)
    : impl_(look_up<Factory>("metric", name, kMetrics).value(name)) {}

const std::string& Metric::name() const { return impl_->name(); }
Tensor Metric::result() const { return impl_->result(); }
void Metric::reset_state() const { impl_->reset(); }

void Metric::update_state(const Tensor& labels, const Tensor& predictions) const {
  impl_->update(labels, predictions);
}

namespace metrics {

BinaryAccuracy::BinaryAccuracy(double threshold, const std::string& name)
    : Metric(accuracy(name, [threshold](const Tensor& labels, const Tensor& predictions) {
        return binary_hits(labels, predictions, threshold);
      })) {}

CategoricalAccuracy::CategoricalAccuracy(const std::string& name)
    : Metric(accuracy(name, categorical_hits)) {}

SparseCategoricalAccuracy::SparseCategoricalAccuracy(const std::string& name)
    : Metric(accuracy(name, sparse_hits)) {}

MeanLoss::MeanLoss(const Loss& loss, const std::string& name)
    : Metric(mean_loss(name.empty() ? loss.name() : name, loss)) {}

}  // namespace metrics
}  // namespace surefit
