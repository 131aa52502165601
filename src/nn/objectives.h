#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "surefit/model.h"

namespace surefit {

/// A TrainingSetup, spelled out for one model: what is computed from which output, and under
/// which of Keras's names it is reported.
struct Objectives {
  struct LossTerm {
    std::size_t output;
    Loss loss;
    double weight;
    std::string name;  ///< Empty for an only loss, which is reported as "loss" alone.
  };
  struct Measure {
    std::size_t output;
    Metric metric;
    bool weighted;
    std::string name;
  };

  /// Throws if the setup does not suit the model.
  Objectives(const Model& model, const TrainingSetup& setup);

  /// "loss", the named terms, then the measures.
  std::vector<std::string> log_names() const;
  /// What `measure` is given of its output: probabilities, if it needs them and the loss says that
  /// the output is logits.
  Tensor predictions_for(const Measure& measure, const Tensor& output) const;
  /// Whether any term or measure reads this output.
  bool needs_labels(std::size_t output) const;

  std::vector<std::string> output_names;
  std::vector<LossTerm> terms;
  std::vector<Measure> measures;
};

/// One for each of `count` outputs, with what the setup says of all written into each.
std::vector<OutputSetup> output_setups(const TrainingSetup& setup, std::size_t count);

}  // namespace surefit
