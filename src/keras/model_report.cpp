// The records of a Model's fit.

#include "keras/model_report.h"

#include <fmt/ranges.h>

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

bool classifies(const Objectives::LossTerm& term) {
  return LossImpl::of(term.loss).range != LabelRange::Any;
}

/// The data to predict. It is shuffled, so that its first batches are a fair sample.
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

/// Fills a Confusion or a Regression with the predictions of one output.
template <class Comparison>
std::optional<Comparison> compared(Comparison comparison, const Model& model, std::size_t output,
                                   const FitData& data, const FitOptions& options) {
  const auto [source, layout, name, most] = data_to_examine(data, options);
  comparison.data = name + comparison.data;
  Prefetcher batches(source, 0, 4);
  std::int64_t samples = 0;
  for (Tensors batch; !(batch = batches.next()).empty(); samples += batch[0].dim(0)) {
    if (options.interrupt != nullptr && options.interrupt->load()) return std::nullopt;
    if (samples >= most || comparison.full()) {
      comparison.data = "a sample of " + comparison.data;
      break;
    }
    const Tensors outputs = model.predict_all(
        layout.inputs_of(batch), {.batch_size = options.batch_size, .disabled_checks = {"all"}});
    if (!comparison.add(BatchLayout::at(batch, layout.labels[output]), outputs[output]))
      return std::nullopt;
  }
  return comparison;
}

/// Of the first output with a cross-entropy, and failing that of the first with a loss for amounts.
void add_predictions(RunRecord& record, const Model& model, const FitData& data,
                     const FitOptions& options) {
  const Objectives objectives(model, model.setup());
  auto term = std::ranges::find_if(objectives.terms, classifies);
  if (term == objectives.terms.end()) {
    term = std::ranges::find_if(objectives.terms, [](const Objectives::LossTerm& each) {
      return Regression::suits_loss(each.loss.name());
    });
  }
  if (term == objectives.terms.end()) return;
  const std::string which =
      objectives.output_names.size() > 1 ? " for " + objectives.output_names[term->output] : "";
  if (classifies(*term)) {
    Confusion confusion{.data = which,
                        .threshold = LossImpl::of(term->loss).takes_logits() ? 0 : 0.5};
    if (data.encoding) confusion.names = data.encoding->classes;
    record.confusion = compared(confusion, model, term->output, data, options);
  } else {
    Regression regression{.data = which};
    if (data.encoding && !data.encoding->label.empty()) regression.names = {data.encoding->label};
    record.regression = compared(regression, model, term->output, data, options);
  }
}

std::string described(const LaidOut& data) {
  const Rows& rows = data.phase.rows;
  if (rows.arrays.empty()) return data.name;
  return fmt::format("{}{} samples of {}", data.name.empty() ? "" : data.name + ": ", rows.count,
                     to_string(widened_row_types(rows).at(0)));
}

void add_settings(RunRecord& record, const Model& model, const FitData& data,
                  const FitOptions& options) {
  const std::optional<Dataset> test = report_scope != nullptr ? report_scope->test() : std::nullopt;
  std::vector<std::string> losses;
  for (const auto& term : Objectives(model, model.setup()).terms)
    losses.push_back(term.loss.name());
  const Optimizer& optimizer = model.setup().optimizer;
  record.settings = {
      {"Training data", described(data.training)},
      {"Validation data", data.validation ? described(*data.validation) : "none"},
      {"Test data",
       test ? fmt::format("{}: {} samples", DatasetImpl::of(*test).name, test->size()) : "none"},
      {"Loss", fmt::format("{}", fmt::join(losses, ", "))},
      {"Optimizer", fmt::format("{}, starting at a learning rate of {:g}", optimizer.name(),
                                optimizer.learning_rate())},
      {"Batch size", std::to_string(options.batch_size)}};
  if (data.encoding && !data.encoding->label.empty())
    record.settings.emplace(record.settings.begin() + 3, "Label", data.encoding->label);
  if (report_scope == nullptr) return;
  for (const auto& setting : report_scope->settings()) {
    std::erase_if(record.settings, [&](const auto& old) { return old.first == setting.first; });
    record.settings.push_back(setting);
  }
}

}  // namespace

ReportScope::ReportScope(std::optional<Dataset> test)
    : outer_(std::exchange(report_scope, this)), test_(std::move(test)) {}

ReportScope::~ReportScope() { report_scope = outer_; }

void ReportScope::add_setting(std::string label, std::string value) {
  settings_.emplace_back(std::move(label), std::move(value));
}

void ReportScope::add_scores(const std::string& set, const Logs& scores, const Logs& baseline) {
  if (!record_) return;
  record_->scored_set = set;
  record_->scores = scores;
  record_->baseline = baseline;
  is_outdated_ = true;
}

std::optional<Finding> ReportScope::add_findings(const std::vector<Finding>& findings) {
  if (!record_) return std::nullopt;
  const bool has_more = merge_findings(*record_, findings);
  return std::exchange(is_outdated_, false) || has_more ? write_report(*record_) : std::nullopt;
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
  add_settings(record, model, data, options);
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
    if (!history.interrupted) add_predictions(record, model, data, options);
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
