#include "keras/model_steps.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "data/label_values.h"
#include "keras/model_ensemble.h"
#include "keras/model_scaling.h"
#include "nn/loss.h"
#include "nn/running_mean.h"
#include "ops/indexing.h"
#include "surefit/ops.h"
#include "surefit/tape.h"

namespace surefit {
namespace {

/// The weight of each label's class. It is looked up inside the step, so it takes no memory.
Tensor weights_by_class(const ClassWeights& class_weight, const Loss& loss, const Tensor& labels,
                        const Tensor& predictions) {
  const std::int64_t width = predictions.rank() > 1 ? predictions.dim(-1) : 1;
  const std::int64_t classes = std::max<std::int64_t>(width, 2);
  std::vector<float> table(classes + 1, 1);  // The last serves labels that are no class.
  for (const auto& [number, weight] : class_weight) {
    if (number < 0 || number >= classes) {
      fail("class_weight: there is no class {}; the model's are 0 to {}", number, classes - 1);
    }
    if (!(std::isfinite(weight) && weight >= 0)) {
      fail("class_weight: the weight of class {} must be finite and not negative, got {}", number,
           weight);
    }
    table[number] = static_cast<float>(weight);
  }
  const bool numbered = width == 1 || LossImpl::of(loss).range == LabelRange::ClassNumbers;
  const Tensor numbers =
      numbered ? cast(round(cast(labels, DType::Float32)), DType::Int32) : argmax(labels);
  const Tensor known = logical_and(numbers >= 0, numbers < classes);
  return gather_unchecked(Tensor::from(table), where(known, numbers, classes));
}

/// Their product, with the axes lined up from the first.
Tensor combined(Tensor a, Tensor b) {
  if (!a.defined()) return b;
  while (a.rank() < b.rank()) a = expand_dims(a, -1);
  while (b.rank() < a.rank()) b = expand_dims(b, -1);
  return a * b;
}

/// The forward pass of one batch.
struct Pass {
  Tensors outputs;
  Tensors sample_weights;  ///< By output. Not all need be defined.
  Tensors terms;           ///< Before their loss weights.
  Tensor loss;
  Tensor minimized;  ///< The loss or, for an ensemble in training, that of its members.
};

class Scorer {
 public:
  Scorer(ModelImpl& model, Objectives objectives, BatchLayout layout, ClassWeights class_weight)
      : model_(&model),
        objectives_(std::move(objectives)),
        layout_(std::move(layout)),
        class_weight_(std::move(class_weight)),
        label_scaling_(scaling_layers(model).labels) {
    if (is_ensemble(model)) with_members_ = with_members(model);
    if (!class_weight_.empty() && objectives_.output_names.size() > 1) {
      model.refuse("class_weight needs a model with one output; give each a sample_weight instead");
    }
    means_.emplace_back("loss", DType::Float32);
    for (const Objectives::LossTerm& term : objectives_.terms) {
      if (term.name.empty()) continue;
      means_.emplace_back(fmt::format("loss_{}", term.output), DType::Float32);
    }
  }

  Pass forward(const Tensors& batch, bool training) const {
    CallContext context{.training = training};
    const bool by_member = training && with_members_;
    LayerImpl& model = by_member ? LayerImpl::of(*with_members_) : *model_;
    Pass pass{model(layout_.inputs_of(batch), context)};
    for (const BatchLayout::Position position : layout_.sample_weights) {
      pass.sample_weights.push_back(BatchLayout::at(batch, position));
    }
    const auto add = [&](const Tensor& part) {
      pass.loss = pass.loss.defined() ? pass.loss + part : part;
    };
    const auto penalize = [&](const Tensor& penalty) {
      add(penalty);
      if (by_member) pass.minimized = pass.minimized + penalty;
    };
    for (const Objectives::LossTerm& term : objectives_.terms) {
      const Tensor labels = BatchLayout::at(batch, layout_.labels[term.output]);
      const Tensor& output = pass.outputs[term.output];
      Tensor& weights = pass.sample_weights[term.output];
      if (!class_weight_.empty()) {
        weights = combined(weights, weights_by_class(class_weight_, term.loss, labels, output));
      }
      const auto scored = [&](const Tensor& predictions) {
        return training && label_scaling_
                   ? with_scaled_gradient(predictions, *label_scaling_, term.loss)
                   : predictions;
      };
      pass.terms.push_back(term.loss(labels, scored(output), weights));
      if (by_member)
        pass.minimized =
            loss_of_members(term.loss, labels, scored(pass.outputs[1]), weights) * term.weight;
      add(term.weight == 1 ? pass.terms.back() : pass.terms.back() * term.weight);
    }
    for (const Tensor& penalty : context.losses) penalize(sum(penalty));
    for (const Tensor& penalty : model_->weight_penalties()) penalize(penalty);
    if (!by_member) pass.minimized = pass.loss;
    return pass;
  }

  void record(const Tensors& batch, const Pass& pass) const {
    const std::int64_t rows = batch[0].dim(0);
    means_[0].add(pass.loss * rows, rows);
    for (std::size_t i = 1; i < means_.size(); ++i) means_[i].add(pass.terms[i - 1] * rows, rows);
    for (const Objectives::Measure& measure : objectives_.measures) {
      const std::size_t i = measure.output;
      measure.metric.update_state(BatchLayout::at(batch, layout_.labels[i]),
                                  objectives_.predictions_for(measure, pass.outputs[i]),
                                  measure.weighted ? pass.sample_weights[i] : Tensor());
    }
  }

  void reset() const {
    for (const RunningMean& mean : means_) mean.reset();
    for (const Objectives::Measure& measure : objectives_.measures) measure.metric.reset_state();
  }

  NamedTensors read() const {
    const std::vector<std::string> names = objectives_.log_names();
    NamedTensors values;
    auto name = names.begin();
    for (const RunningMean& mean : means_) values[*name++] = mean.result();
    for (const auto& measure : objectives_.measures) values[*name++] = measure.metric.result();
    return values;
  }

 private:
  ModelImpl* model_;
  Objectives objectives_;
  BatchLayout layout_;
  ClassWeights class_weight_;
  std::optional<Layer> label_scaling_;
  std::optional<Model> with_members_;
  std::vector<RunningMean> means_;  ///< Of the whole loss, then of each term if there are several.
};

StepFunction step_function_of(const std::shared_ptr<Scorer>& scorer,
                              std::function<void(const Tensors&)> step) {
  return {std::move(step), [scorer] { scorer->reset(); }, [scorer] { return scorer->read(); }};
}

}  // namespace

StepFunction training_step_function(ModelImpl& model, const Objectives& objectives,
                                    const BatchLayout& layout, const Optimizer& optimizer,
                                    const Variables& weights, const ClassWeights& class_weight) {
  const auto scorer = std::make_shared<Scorer>(model, objectives, layout, class_weight);
  return step_function_of(scorer, [scorer, optimizer, weights](const Tensors& batch) {
    GradientTape tape;
    const Pass pass = scorer->forward(batch, true);
    tape.stop();
    optimizer.apply(tape.gradient(pass.minimized, weights), weights);
    scorer->record(batch, pass);
  });
}

StepFunction testing_step_function(ModelImpl& model, const Objectives& objectives,
                                   const BatchLayout& layout) {
  const auto scorer = std::make_shared<Scorer>(model, objectives, layout, ClassWeights());
  return step_function_of(scorer, [scorer](const Tensors& batch) {
    scorer->record(batch, scorer->forward(batch, false));
  });
}

}  // namespace surefit
