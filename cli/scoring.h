#pragma once

// --metrics, and the score and the baseline that end `train` and `evaluate`.

#include <optional>
#include <string>
#include <vector>

#include "keras/model_score.h"
#include "report.h"

namespace surefit::cli {

/// Whether any of these needs one output for two classes, to be measured in every epoch.
bool needs_one_output(const std::vector<std::string>& metrics);

/// Compiles the model again with these metrics too, except those that only the score can give.
/// Throws for one that is unknown, or does not suit the labels.
void add_metrics(Model& model, const std::vector<std::string>& metrics, const Dataset& data);

struct Scored {
  Model model;
  std::string set;  ///< "test", "validation" or "training".
  Dataset data;
  Logs logs{};  ///< What `evaluate` gives for that data, if it is known.
};

/// Prints the score, and gives it to the JSON object. `metrics` are those of the flag.
std::optional<Score> report_score(const Scored& scored, const std::vector<std::string>& metrics,
                                  std::int64_t batch_size, Report& report);

}  // namespace surefit::cli
