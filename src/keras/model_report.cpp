// The records of a Model's fit.

#include "keras/model_report.h"

#include <algorithm>
#include <utility>

#include "core/ranks.h"
#include "data/dataset.h"
#include "data/label_values.h"
#include "data/prefetcher.h"
#include "data/rescaling.h"
#include "diagnostics/report/recorder.h"
#include "io/encoding.h"
#include "nn/loss.h"
#include "nn/model.h"

namespace surefit {
namespace {

thread_local ReportScope* report_scope = nullptr;

NamedTensors named_weights(const Model& model) {
  NamedTensors weights;
  for (const LayerImpl* layer : ModelImpl::of(model).all_layers()) {
    for (const Variable& weight : layer->own_weights()) {
      const std::string path = layer->name() + "/" + weight.name();
      std::string name = path;
      for (int i = 1; weights.contains(name); ++i) name = fmt::format("{}_{}", path, i);
      weights[name] = weight.value();
    }
  }
  return weights;
}

/// The first term with a cross-entropy.
const Objectives::LossTerm* classifying_term(const Objectives& objectives) {
  const auto found = std::ranges::find_if(objectives.terms, [](const Objectives::LossTerm& term) {
    return LossImpl::of(term.loss).range != LabelRange::Any;
  });
  return found == objectives.terms.end() ? nullptr : &*found;
}

/// The data to classify. It is shuffled, so that its first batches are a fair sample.
struct Examined {
  std::shared_ptr<BatchSource> source;
  BatchLayout layout;
  std::string name;
  std::int64_t most = Confusion::kMostHeldOut;
};

Examined data_to_examine(const FitData& data, const FitOptions& options) {
  const Batching batching{options.batch_size, 0};
  if (report_scope != nullptr && report_scope->test()) {
    return {DatasetImpl::of(scaled_to_match(*report_scope->test(), data.encoding)).source(batching),
            data.training.layout, "the test data"};
  }
  if (const auto& held = data.validation) {
    return {source_of(held->phase, batching), held->layout, "the validation data"};
  }
  return {source_of(data.training.phase, batching), data.training.layout, "the training data",
          Confusion::kMostTrained};
}

std::optional<Confusion> classify(const Model& model, const FitData& data,
                                  const FitOptions& options) {
  const Objectives objectives(model, model.setup());
  const Objectives::LossTerm* term = classifying_term(objectives);
  if (term == nullptr) return std::nullopt;
  const auto [source, layout, name, most] = data_to_examine(data, options);
  Confusion confusion{.data = name, .threshold = LossImpl::of(term->loss).takes_logits() ? 0 : 0.5};
  if (data.encoding) confusion.names = data.encoding->classes;
  if (objectives.output_names.size() > 1) {
    confusion.data += " for " + objectives.output_names[term->output];
  }
  Prefetcher batches(source, 0, 4);
  std::int64_t samples = 0;
  for (Tensors batch; !(batch = batches.next()).empty(); samples += batch[0].dim(0)) {
    if (options.interrupt != nullptr && options.interrupt->load()) return std::nullopt;
    if (samples >= most || confusion.full()) {
      confusion.data = "a sample of " + confusion.data;
      break;
    }
    const Tensors outputs = model.predict_all(
        layout.inputs_of(batch), {.batch_size = options.batch_size, .disabled_checks = {"all"}});
    if (!confusion.add(BatchLayout::at(batch, layout.labels[term->output]),
                       outputs[term->output])) {
      return std::nullopt;
    }
  }
  return confusion;
}

}  // namespace

ReportScope::ReportScope(std::optional<Dataset> test)
    : outer_(std::exchange(report_scope, this)), test_(std::move(test)) {}

ReportScope::~ReportScope() { report_scope = outer_; }

std::optional<Finding> ReportScope::add_findings(const std::vector<Finding>& findings) {
  return record_ && merge_findings(*record_, findings) ? write_report(*record_) : std::nullopt;
}

void ReportScope::add_failure(const std::string& message) {
  if (record_ && record_->failure.empty())
    add_findings({{"run-failed", Severity::Error, message, ""}});
}

History train_and_record(Model& model, const FitData& data, const FitOptions& options,
                         const TrainingJob& job, const Placement& placement,
                         const std::vector<Hook*>& hooks) {
  if (options.run_dir.empty() || !is_first_rank()) return train(job, placement, hooks);
  RunRecorder recorder(options.run_dir, {model.name(), [&] { return named_weights(model); },
                                         [&] { return model.setup().optimizer.learning_rate(); }});
  RunRecord& record = recorder.record();
  record.parameters = model.count_params();
  const auto finish = [&] {
    std::optional<Finding> problem = recorder.finish();
    if (report_scope != nullptr) report_scope->keep(record);
    return problem;
  };
  History history;
  try {
    history = recorder.train(job, placement, hooks);
  } catch (const TrainingError&) {
    finish();
    throw;
  } catch (const std::exception& error) {
    record.failure = error.what();
    finish();
    throw;
  }
  try {
    if (!history.interrupted) record.confusion = classify(model, data, options);
  } catch (const std::exception& error) {  // It must not cost the user a trained model.
    record.findings.push_back(no_confusion(error.what()));
  }
  if (const std::optional<Finding> problem = finish()) {
    history.findings.push_back(*problem);
    for (Hook* hook : hooks) hook->on_finding(*problem);
  }
  return history;
}

}  // namespace surefit
