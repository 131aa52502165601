#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "diagnostics/guards/rules.h"

namespace surefit::guards {

/// The moving means and variances of a step's batch normalizations, which stand in for those of
/// the batch once training is over. It is made before the first step.
class MovingStatistics {
 public:
  /// `step` must outlive this.
  explicit MovingStatistics(const GraphAnalysis& step);

  /// Reports moving statistics that lag so far behind, after `steps` steps, that the model does
  /// much worse with them. `guess` is the loss of a model that has learnt nothing.
  Findings judge(std::int64_t steps, const Roles& roles, const Rows& training, const Epoch& last,
                 double guess) const;

 private:
  struct Average {
    Variable variable;
    ValueId observed;  ///< The batch's own statistic.
    double momentum;
    std::vector<double> first;
  };
  struct Layer {
    const Site* site;
    Average mean;
    Average variance;
  };

  std::optional<Average> average_of(const State& state) const;
  /// How far the layer's outputs are off, in their standard deviations.
  static double lag_of(const Layer& layer, std::int64_t steps);
  /// Scores some training rows with the batches' statistics and with the moving ones, and describes
  /// the difference. Returns nothing if that would take long, and an empty text if they do about as
  /// well.
  std::optional<std::string> measure_harm(const Roles& roles, const Rows& training,
                                          double guess) const;

  const GraphAnalysis& step_;
  std::vector<Layer> layers_;
};

}  // namespace surefit::guards
