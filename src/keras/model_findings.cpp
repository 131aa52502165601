#include "keras/model_findings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/label_values.h"
#include "nn/loss.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

Finding option_ignored(std::string message, std::string fix) {
  return {"option-ignored", Severity::Warning, std::move(message), std::move(fix)};
}

bool has_frozen_random_weights(const LayerImpl* layer) {
  return !std::ranges::all_of(layer->own_random_weights(), &Variable::trainable);
}

/// Whether any of the rows has a class that the options give a weight.
bool weighs_any_row(const FitOptions& options, const LossImpl& loss, const LaidOut& training) {
  const Rows& rows = training.phase.rows;
  Tensor labels = BatchLayout::at(rows.arrays, training.layout.labels[0]).to(Device::cpu());
  if (loss.range != LabelRange::ClassNumbers && labels.rank() > 1 && labels.dim(-1) > 1)
    labels = argmax(labels);
  const std::vector<float> numbers = labels.to_vector<float>();
  const std::int64_t width = labels.size() / labels.dim(0);
  const auto first = numbers.begin() + rows.first * width;
  return std::any_of(first, first + rows.count * width, [&](float number) {
    return options.class_weight.contains(std::llrint(number));
  });
}

}  // namespace

std::optional<Finding> frozen_random_layers(ModelImpl& model) {
  std::vector<std::string> names;
  for (const LayerImpl* layer : model.all_layers()) {
    if (has_frozen_random_weights(layer)) names.push_back('"' + layer->name() + '"');
  }
  if (names.empty()) return std::nullopt;
  constexpr std::size_t kMostNamed = 3;
  const std::size_t count = names.size();
  names.resize(std::min(count, kMostNamed));
  return Finding{
      "frozen-random-weights", Severity::Warning,
      fmt::format("{} {}{} {} frozen with the random weights of an initializer, and will keep them",
                  count == 1 ? "the layer" : "the layers", fmt::join(names, ", "),
                  count > kMostNamed ? fmt::format(" and {} more", count - kMostNamed) : "",
                  count == 1 ? "is" : "are"),
      "load trained weights first (--weights or --word-vectors; load_weights in C++), or leave the "
      "layers trainable"};
}

std::optional<Finding> untrained_weights(ModelImpl& model) {
  const std::string path = std::exchange(model.weightless_file, {});
  if (path.empty()) return std::nullopt;
  const auto is_untrained = [](const LayerImpl* layer) {
    return std::ranges::any_of(layer->own_random_weights(), &Variable::trainable);
  };
  if (std::ranges::none_of(model.all_layers(), is_untrained)) return std::nullopt;
  return Finding{"untrained-weights", Severity::Warning,
                 path +
                     " is model JSON, which holds no weights, so these results come from "
                     "random ones",
                 "call load_weights or fit first, or load a .keras file"};
}

std::vector<Finding> ignored_options(const FitOptions& options, const Objectives& objectives,
                                     const LaidOut& training) {
  std::vector<Finding> findings;
  if (options.run_dir.empty() && options.checkpoint_seconds != FitOptions().checkpoint_seconds) {
    findings.push_back(option_ignored("checkpoint_seconds is set, but no checkpoint is written",
                                      "give fit a run_dir"));
  }
  if (options.initial_epoch > 0 && options.initial_epoch >= options.epochs) {
    findings.push_back(option_ignored(
        fmt::format("no epoch is run, as initial_epoch is {} and training ends before epoch {}",
                    options.initial_epoch, options.epochs),
        "set epochs to initial_epoch plus the number of epochs to run"));
  }
  if (options.class_weight.empty() || training.phase.rows.count == 0) return findings;
  const LossImpl& loss = LossImpl::of(objectives.terms[0].loss);
  if (weighs_any_row(options, loss, training)) return findings;
  if (loss.range == LabelRange::Any) {
    fail("class_weight: no label is one of its classes; to weigh amounts, give a sample_weight");
  }
  findings.push_back(option_ignored("no training sample has a class that class_weight names",
                                    "key it by the numbers of the classes in the labels"));
  return findings;
}

std::vector<Finding> overridden_options(const FitOptions& options, const DatasetImpl& data) {
  constexpr const char* kFix = "set it only once: on the Dataset, or in the options";
  std::vector<Finding> findings;
  if (options.batch_size != FitOptions().batch_size &&
      options.batch_size != data.batch_size.value_or(options.batch_size)) {
    findings.push_back(
        option_ignored(fmt::format("batch_size is {}, but the Dataset's own {} is used",
                                   options.batch_size, data.batch_size.value()),
                       kFix));
  }
  if (data.shuffle_seed &&
      (!options.shuffle || (options.seed && options.seed != data.shuffle_seed))) {
    findings.push_back(
        option_ignored(fmt::format("{} is set, but the Dataset is shuffled by its own seed",
                                   options.shuffle ? "seed" : "shuffle = false"),
                       kFix));
  }
  return findings;
}

}  // namespace surefit
