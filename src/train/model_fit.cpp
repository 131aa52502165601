// Model's fit, evaluate and predict: they turn a model into tasks for the loop. No other file in
// this folder knows of layers.

#include "train/model_fit.h"

#include <utility>

#include "compile/step.h"
#include "core/tensor_impl.h"
#include "nn/loss.h"
#include "nn/model.h"
#include "nn/running_mean.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "surefit/tape.h"
#include "train/inference.h"
#include "train/loop.h"
#include "train/progress_bar.h"

namespace surefit {

/// Its functions point to the model that owns it.
struct InferenceCache {
  Device device;
  std::vector<LayerImpl*> layers;  ///< Adding one, at any depth, makes the plans stale.
  Predictor predict;
  std::optional<Evaluator> evaluate{};
};

namespace {

Tensor forward(ModelImpl& model, const Tensor& x, bool training) {
  CallContext context{.training = training};
  return model({x}, context).at(0);
}

/// The steps of one model over batches of (x, y), with the metrics that they feed.
class Steps {
 public:
  Steps(ModelImpl& model, TrainingSetup setup)
      : model_(&model), setup_(std::move(setup)), mean_loss_("loss", DType::Float32) {}

  Task training(const Variables& weights) const {
    return task([*this, weights](const Tensors& batch) {
      GradientTape tape;
      const Tensor predictions = forward(*model_, batch[0], true);
      const Tensor loss = setup_.loss(batch[1], predictions);
      tape.stop();
      setup_.optimizer.apply(tape.gradient(loss, weights), weights);
      record(batch[1], predictions, loss);
    });
  }

  Task testing() const {
    return task([*this](const Tensors& batch) {
      const Tensor predictions = forward(*model_, batch[0], false);
      record(batch[1], predictions, setup_.loss(batch[1], predictions));
    });
  }

 private:
  void record(const Tensor& labels, const Tensor& predictions, const Tensor& loss) const {
    const std::int64_t rows = labels.dim(0);
    mean_loss_.add(loss * rows, rows);
    for (const Metric& metric : setup_.metrics) metric.update_state(labels, predictions);
  }

  Task task(std::function<void(const Tensors&)> step) const {
    std::vector<std::string> names{"loss"};
    for (const Metric& metric : setup_.metrics) names.push_back(metric.name());
    const auto reset = [*this] {
      mean_loss_.reset();
      for (const Metric& metric : setup_.metrics) metric.reset_state();
    };
    const auto read = [*this] {
      Tensors values{mean_loss_.result()};
      for (const Metric& metric : setup_.metrics) values.push_back(metric.result());
      return values;
    };
    return {std::move(step), reset, read, std::move(names)};
  }

  ModelImpl* model_;
  TrainingSetup setup_;
  RunningMean mean_loss_;
};

/// Builds the model for this data, and refuses data that does not suit it. The whole set is
/// traced as one batch, which computes nothing and lets errors show the shapes the user knows.
Rows checked_rows(const Model& model, const Tensor& x, const Tensor& y) {
  const TrainingSetup& setup = model.setup();
  Rows rows = all_rows({x, y}, {"x", "y"});
  const auto test = [&](const Tensors& data) {
    const Tensor predictions = model(data[0]);
    setup.loss(data[1], predictions);
    for (const Metric& metric : setup.metrics) metric.update_state(data[1], predictions);
    return Tensors{predictions};
  };
  const Shape predictions = infer_types(test, {type_of(x), type_of(y)})[0].shape;
  LossImpl::of(setup.loss).check_labels(y, predictions);
  return rows;
}

/// May take its rows off `training`.
std::optional<Rows> validation_rows(const Model& model, Rows& training, const FitOptions& options) {
  if (!options.validation_data) {
    if (options.validation_split == 0) return std::nullopt;
    return split_off(training, options.validation_split);
  }
  if (options.validation_split != 0) fail("give validation_split or validation_data, not both");
  try {
    return checked_rows(model, options.validation_data->x, options.validation_data->y);
  } catch (const InputError& error) {
    fail("validation_data: {}", error.what());
  }
}

InferenceCache& inference_for(ModelImpl& model, const std::string& request) {
  if (!request.empty() || !model.last_device) {
    const Placement placement = place(request);
    for (const Finding& finding : placement.findings) ProgressBar().on_finding(finding);
    model.last_device = placement.device;
  }
  const Device device = *model.last_device;
  std::vector<LayerImpl*> layers = model.all_layers();
  if (!model.inference || model.inference->device != device || model.inference->layers != layers) {
    const auto predict = [&model](const Tensors& batch) {
      return Tensors{forward(model, batch[0], false)};
    };
    model.inference = std::make_shared<InferenceCache>(
        InferenceCache{device, std::move(layers), Predictor(predict, device)});
  }
  return *model.inference;
}

}  // namespace

void check_data(const Model& model, const Tensor& x, const Tensor& y) { checked_rows(model, x, y); }

History Model::fit(const Tensor& x, const Tensor& y, const FitOptions& options) {
  ModelImpl& model = ModelImpl::of(*this);
  Rows training = checked_rows(*this, x, y);
  const std::optional<Rows> validation = validation_rows(*this, training, options);
  const Variables learned = trainable_weights();
  if (learned.empty()) model.refuse("has no trainable weights, so there is nothing to fit");

  const Steps steps(model, setup());
  TrainingJob job{.training = {steps.training(learned), training},
                  .epochs = options.epochs,
                  .batch_size = options.batch_size,
                  .tf32 = options.tf32,
                  .initial_epoch = options.initial_epoch,
                  .checkpoint_seconds = options.checkpoint_seconds,
                  .interrupt = options.interrupt};
  job.stored_elsewhere = [this] {
    Variables stored = setup().optimizer.variables();
    for (const Variable& weight : weights()) stored.push_back(weight);
    return stored;
  };
  if (validation) job.validation = {steps.testing(), *validation};
  if (options.shuffle) job.shuffle_seed = options.seed ? *options.seed : random::next_seed();

  const Placement placement = place(options.device);
  model.last_device = placement.device;
  if (!options.verbose) return train(job, placement);

  ProgressBar bar;
  if (options.device.empty() || options.device == "auto") {
    bar.print_line(
        fmt::format("Training on {}: {}", to_string(placement.device), placement.reason));
  }
  return train(job, placement, {&bar});
}

Logs Model::evaluate(const Tensor& x, const Tensor& y, const InferenceOptions& options) const {
  ModelImpl& model = ModelImpl::of(*this);
  const Rows rows = checked_rows(*this, x, y);
  InferenceCache& cache = inference_for(model, options.device);
  if (!cache.evaluate) cache.evaluate.emplace(Steps(model, setup()).testing(), cache.device);
  return (*cache.evaluate)(rows, options.batch_size);
}

Tensor Model::predict(const Tensor& x, const InferenceOptions& options) const {
  const Rows rows = all_rows({x}, {"x"});
  return inference_for(ModelImpl::of(*this), options.device).predict(rows, options.batch_size)[0];
}

}  // namespace surefit
