// Model's fit on a Dataset.

#include <tuple>
#include <utility>

#include "core/errors.h"
#include "data/rescaling.h"
#include "io/encoding_file.h"
#include "io/stream.h"
#include "keras/checkpoint_data.h"
#include "keras/checkpoint_folder.h"
#include "keras/model_dataset.h"
#include "keras/model_findings.h"
#include "keras/model_fit.h"
#include "train/dataset_phase.h"

namespace surefit {
namespace {

/// `fit` was interrupted before it had the data.
struct Interrupted : std::exception {};

/// Checks data sets against the model, and decodes those that fit in memory.
class DatasetLoader {
 public:
  DatasetLoader(const Model& model, const Objectives& objectives, const FitOptions& options)
      : model_(model), objectives_(objectives), options_(options) {}

  FitData load(Dataset training, std::optional<Dataset> validation) && {
    if (!options_.sample_weight.empty()) fail("a Dataset takes no sample_weight; use class_weight");
    if ((options_.validation_split != 0) + options_.validation_data.has_value() +
            validation.has_value() >
        1) {
      fail("give only one of validation_split, validation_data and a validation Dataset");
    }
    training = scaled_to_continue(training, model_.encoding());
    if (options_.resume)
      training = scaled_to_resume(training, CheckpointFolder::encoding_of_run(options_.run_dir));
    const SharedEncoding encoding = training.encoding();
    check(training);
    if (validation) {
      validation = scaled_to_match(*validation, encoding);
      require_encoding(DatasetImpl::of(*validation), encoding, "the training set");
      check(*validation);
    } else if (options_.validation_split != 0) {
      std::tie(training, validation) =
          DatasetImpl::of(training).split(options_.validation_split, 0, poll_);
      if (DatasetImpl::of(training).is_of_files()) note_split(validation.value());
    }
    check_encoding(training.encoding());
    FitData data{decoded(training)};
    if (validation) data.validation = decoded(*validation);
    if (options_.validation_data)
      data.validation = laid_out(given_validation(model_, objectives_, options_));
    if (!options_.run_dir.empty()) {
      add_checksums(data.checksums, "training", DatasetImpl::of(training), poll_);
      if (validation)
        add_checksums(data.checksums, "validation", DatasetImpl::of(*validation), poll_);
    }
    data.encoding = training.encoding();
    data.findings = std::move(findings_);
    return data;
  }

 private:
  void check(const Dataset& data) {
    checked_layout(model_, objectives_, DatasetImpl::of(data));
    findings_.insert(findings_.end(), data.findings().begin(), data.findings().end());
  }

  void check_encoding(const SharedEncoding& encoding) {
    if (encoding) encoding_json(*encoding);  // One too large to save is better found now.
    const std::string difference = encoding_difference(model_.encoding(), encoding, true);
    if (difference.empty()) return;
    findings_.push_back(
        {.id = "encoding-replaced",
         .severity = Severity::Warning,
         .message =
             fmt::format("the data differs in {} from what the model was trained on", difference),
         .fix = "unless that is meant, open the data with the model's Encoding"});
  }

  void note_split(const Dataset& held_out) {
    const std::string& time = DatasetImpl::of(held_out).time_column;
    const std::string which =
        time.empty() ? fmt::format("chosen at random{} and the same in every run",
                                   held_out.class_names().empty() ? "" : " within each class")
                     : fmt::format("the latest by \"{}\"", printable(time));
    findings_.push_back(
        {.id = "validation-sampled",
         .severity = Severity::Info,
         .message = fmt::format("validating on {} samples, {}", held_out.size(), which)});
  }

  LaidOut decoded(const Dataset& dataset) {
    const DatasetImpl& data = DatasetImpl::of(dataset);
    Phase phase = phase_of({}, data, poll_, findings_);
    if (!options_.run_dir.empty()) phase.identity = identity_of(data, poll_);
    const BatchLayout layout = checked_layout(model_, objectives_, data);  // Now of every label.
    return {std::move(phase), layout, data.name};
  }

  const Model& model_;
  const Objectives& objectives_;
  const FitOptions& options_;
  std::vector<Finding> findings_;
  Poll poll_ = [flag = options_.interrupt] {
    if (flag != nullptr && flag->load()) throw Interrupted();
  };
};

/// The tensors that the data set is nothing more than, if it is so.
std::optional<Samples> plain_arrays(const DatasetImpl& data) {
  const Tensors arrays = data.held();
  if (data.encoding || data.map || data.streamed || arrays.size() != 2) return std::nullopt;
  return samples_of(arrays);
}

History fit_datasets(Model& model, const Dataset& training,
                     const std::optional<Dataset>& validation, FitOptions options) {
  const auto locked = ModelImpl::of(model).lock(ModelLock::Use::Fit);
  const DatasetImpl& data = DatasetImpl::of(training);
  std::vector<Finding> findings = overridden_options(options, data);
  // The latest rows are meant to differ from those before them.
  if (!data.time_column.empty()) options.disabled_checks.emplace_back("skewed-validation-split");
  options.batch_size = data.batch_size.value_or(options.batch_size);
  if (data.shuffle_seed) {
    options.shuffle = true;
    options.seed = data.shuffle_seed;
  }
  if (const auto arrays = plain_arrays(data); arrays && !validation) {
    findings.insert(findings.end(), data.findings.begin(), data.findings.end());
    return fit_arrays(model, arrays->x, arrays->y, options, std::move(findings));
  }
  check_fit_options(options);
  const Objectives objectives(model, model.setup());
  try {
    FitData loaded = DatasetLoader(model, objectives, options).load(training, validation);
    loaded.findings.insert(loaded.findings.end(), findings.begin(), findings.end());
    return run_fit(model, objectives, loaded, options);
  } catch (const Interrupted&) {
    History history;
    history.interrupted = true;
    return history;
  }
}

}  // namespace

History Model::fit(const Dataset& data, const FitOptions& options) {
  return fit_datasets(*this, data, std::nullopt, options);
}

History Model::fit(const Dataset& data, const Dataset& validation, const FitOptions& options) {
  return fit_datasets(*this, data, validation, options);
}

}  // namespace surefit
