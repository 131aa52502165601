#include <cmath>
#include <utility>

#include "core/refusal.h"
#include "core/tensor_impl.h"
#include "data/label_values.h"
#include "ir/notes.h"
#include "ir/site.h"
#include "nn/inspect.h"
#include "nn/loss.h"
#include "nn/names.h"
#include "nn/weighting.h"
#include "ops/indexing.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

constexpr double kEpsilon = 1e-7;

constexpr const char* kSquaredError = "mean_squared_error";
constexpr const char* kAbsoluteError = "mean_absolute_error";
constexpr const char* kHuber = "huber_loss";
constexpr const char* kBinary = "binary_crossentropy";
constexpr const char* kCategorical = "categorical_crossentropy";
constexpr const char* kSparse = "sparse_categorical_crossentropy";

/// The logits behind the predictions; undefined if there are only probabilities.
Tensor find_logits(const Tensor& predictions, bool from_logits, Logits::Kind kind) {
  if (from_logits) return predictions;
  const std::optional<Logits>& logits = logits_of(predictions);
  return logits && logits->kind == kind ? logits->values : Tensor();
}

Tensor log_probabilities(const Tensor& predictions, bool from_logits) {
  const Tensor logits = find_logits(predictions, from_logits, Logits::Kind::Softmax);
  if (logits.defined()) return log_softmax(as_float32(logits));
  return log(clip(predictions / sum(predictions, -1, true), kEpsilon, 1 - kEpsilon));
}

Tensor squared_error(const Tensor& labels, const Tensor& predictions) {
  const auto [y, p] = align(kSquaredError, labels, predictions);
  return mean(square(p - y), -1);
}

Tensor absolute_error(const Tensor& labels, const Tensor& predictions) {
  const auto [y, p] = align(kAbsoluteError, labels, predictions);
  return mean(abs(p - y), -1);
}

Tensor huber(const Tensor& labels, const Tensor& predictions, double delta) {
  const auto [y, p] = align(kHuber, labels, predictions);
  const Tensor error = abs(p - y);
  return mean(where(error <= delta, square(error) * 0.5, (error - delta / 2) * delta), -1);
}

Tensor smoothed(const Tensor& labels, double share, std::int64_t classes) {
  if (share == 0) return labels;
  return as_float32(labels) * (1 - share) + share / static_cast<double>(classes);
}

Tensor binary(const Tensor& given, const Tensor& predictions, const CrossentropyOptions& options) {
  note_loss(Notes::Kind::Binary, given, predictions, options.from_logits);
  const Tensor labels = smoothed(given, options.label_smoothing, 2);
  const Tensor logits = find_logits(predictions, options.from_logits, Logits::Kind::Sigmoid);
  if (logits.defined()) {
    // Shorter forms subtract large numbers, and lose the small loss of a confident prediction.
    const auto [y, z] = align(kBinary, labels, logits);
    return mean(y * softplus(-z) + (1 - y) * softplus(z), -1);
  }
  const auto [y, unclipped] = align(kBinary, labels, predictions);
  const Tensor p = clip(unclipped, kEpsilon, 1 - kEpsilon);
  return -mean(y * log(p) + (1 - y) * log1p(-p), -1);
}

Tensor categorical(const Tensor& labels, const Tensor& predictions,
                   const CrossentropyOptions& options) {
  if (predictions.rank() > 0 && predictions.dim(-1) == 1) {
    refuse_as("single-unit-softmax",
              "{}: predictions of shape {} have one class, so the loss would always be 0; use {}",
              kCategorical, to_string(predictions.shape()), kBinary);
  }
  note_loss(Notes::Kind::Categorical, labels, predictions, options.from_logits);
  const Tensor y = reshape(align(kCategorical, labels, predictions).labels, predictions.shape());
  return -sum(smoothed(y, options.label_smoothing, y.dim(-1)) *
                  log_probabilities(predictions, options.from_logits),
              -1);
}

Tensor sparse(const Tensor& labels, const Tensor& predictions, const CrossentropyOptions& options) {
  const Tensor numbers = class_numbers(kSparse, labels, predictions);
  const std::int64_t classes = predictions.dim(-1);
  note_loss(Notes::Kind::Sparse, labels, predictions, options.from_logits);
  // A mask, unlike a gather, has an element-wise gradient: the whole loss stays one row kernel.
  const Tensor chosen = one_hot(checked_index(numbers, classes), classes, DType::Bool);
  return -sum(where(chosen, log_probabilities(predictions, options.from_logits), 0.0), -1);
}

std::shared_ptr<const LossImpl> make_loss(LossImpl loss) {
  const char* reduction = "sum_over_batch_size";
  if (loss.reduction != Reduction::Mean)
    reduction = loss.reduction == Reduction::Sum ? "sum" : "none";
  loss.description.config["name"] = loss.name;
  loss.description.config["reduction"] = std::string(reduction);
  return std::make_shared<LossImpl>(std::move(loss));
}

std::shared_ptr<const LossImpl> crossentropy(const char* class_name, const char* name,
                                             LabelRange range, decltype(&binary) values,
                                             const CrossentropyOptions& options) {
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) {
    fail("{}: label_smoothing must be from 0 to 1, got {}", class_name, smoothing);
  }
  Description description{class_name, {{"from_logits", options.from_logits}}};
  if (range != LabelRange::ClassNumbers) {
    description.config["label_smoothing"] = smoothing;
  } else if (smoothing > 0) {
    fail("{} has no label_smoothing; use CategoricalCrossentropy with one_hot labels", class_name);
  }
  return make_loss({name, std::move(description), options.reduction, range,
                    [=](const Tensor& labels, const Tensor& predictions) {
                      return values(labels, predictions, options);
                    }});
}

template <class T>
Loss with_defaults() {
  return T();
}

constexpr Named<Loss (*)()> kLosses[] = {
    {kBinary, with_defaults<BinaryCrossentropy>, "bce"},
    {kCategorical, with_defaults<CategoricalCrossentropy>},
    {"huber", with_defaults<Huber>, kHuber},
    {kAbsoluteError, with_defaults<MeanAbsoluteError>, "mae"},
    {kSquaredError, with_defaults<MeanSquaredError>, "mse"},
    {kSparse, with_defaults<SparseCategoricalCrossentropy>},
};

}  // namespace

const LossImpl& LossImpl::of(const Loss& loss) {
  if (!loss.defined()) fail("the loss is undefined: give one, such as \"mse\"");
  return *loss.impl_;
}

void LossImpl::check_labels(const Tensor& labels, const Shape& predictions) const {
  check_label_values(name, labels, range, predictions.empty() ? 1 : predictions.back());
}

bool LossImpl::takes_logits() const {
  const auto option = description.config.find("from_logits");
  return option != description.config.end() && std::get<bool>(option->second);
}

Loss::Loss(std::shared_ptr<const LossImpl> impl) : impl_(std::move(impl)) {}
Loss::Loss(const std::string& name) : Loss(look_up<Loss (*)()>("loss", name, kLosses).value()) {}

const std::string& Loss::name() const { return LossImpl::of(*this).name; }

Tensor Loss::operator()(const Tensor& labels, const Tensor& predictions,
                        const Tensor& sample_weight) const {
  const LossImpl& loss = LossImpl::of(*this);
  const SiteScope site(Site::Part::Loss, name());
  // Labels that can be read without waiting for a device get the fuller message. Labels of a
  // wrong shape are left for `values` to explain.
  const bool readable = !is_traced(labels) && !labels.device().is_gpu();
  const bool sparse_given = looks_sparse(labels.shape(), predictions.shape());
  if (readable && (loss.range == LabelRange::ClassNumbers || !sparse_given)) {
    loss.check_labels(labels, predictions.shape());
  }
  if (sample_weight.defined()) note_sample_weights();
  const Weighted weighted = weigh(loss.name, loss.values, labels, predictions, sample_weight);
  Tensor values = weighted.products();
  if (loss.reduction == Reduction::Sum) {
    values = sum(values);
  } else if (loss.reduction == Reduction::Mean) {
    values = weighted.mask.defined() ? sum(values) / maximum(sum(weighted.mask), 1) : mean(values);
  }
  note_term(loss.name, labels, predictions, values);
  return values;
}

MeanSquaredError::MeanSquaredError(const LossOptions& options)
    : Loss(make_loss({kSquaredError,
                      {"MeanSquaredError"},
                      options.reduction,
                      LabelRange::Any,
                      squared_error})) {}

MeanAbsoluteError::MeanAbsoluteError(const LossOptions& options)
    : Loss(make_loss({kAbsoluteError,
                      {"MeanAbsoluteError"},
                      options.reduction,
                      LabelRange::Any,
                      absolute_error})) {}

Huber::Huber(const HuberOptions& options)
    : Loss(make_loss({kHuber,
                      {"Huber", {{"delta", options.delta}}},
                      options.reduction,
                      LabelRange::Any,
                      [delta = options.delta](const Tensor& labels, const Tensor& predictions) {
                        return huber(labels, predictions, delta);
                      }})) {
  if (!(options.delta > 0 && std::isfinite(options.delta))) {
    fail("Huber: delta must be finite and positive, got {}", options.delta);
  }
}

BinaryCrossentropy::BinaryCrossentropy(const CrossentropyOptions& options)
    : Loss(crossentropy("BinaryCrossentropy", kBinary, LabelRange::UnitInterval, binary, options)) {
}

CategoricalCrossentropy::CategoricalCrossentropy(const CrossentropyOptions& options)
    : Loss(crossentropy("CategoricalCrossentropy", kCategorical, LabelRange::NonNegative,
                        categorical, options)) {}

SparseCategoricalCrossentropy::SparseCategoricalCrossentropy(const CrossentropyOptions& options)
    : Loss(crossentropy("SparseCategoricalCrossentropy", kSparse, LabelRange::ClassNumbers, sparse,
                        options)) {}

Description describe(const Loss& loss) { return LossImpl::of(loss).description; }

}  // namespace surefit
