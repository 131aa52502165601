#include "stopping.h"

#include <cmath>
#include <limits>
#include <utility>

#include "data/dataset.h"
#include "keras/model_score.h"
#include "nn/objectives.h"
#include "objective.h"

namespace surefit::cli {

bool has_several_amounts(const Model& model, const Dataset& data) {
  const Shape& labels = DatasetImpl::of(data).types.at(1).shape;
  return is_for_amounts(output_setups(model.setup(), 1)[0].loss) && labels.size() == 1 &&
         labels[0] > 1;
}

ValidationR2::ValidationR2(Dataset validation, std::int64_t batch_size)
    : validation_(std::move(validation)), batch_size_(batch_size) {}

void ValidationR2::on_epoch_end(std::int64_t /*epoch*/, Logs& logs) {
  const InferenceOptions quiet{.batch_size = batch_size_, .disabled_checks = {"all"}};
  const Score score = score_of(model(), validation_, {quiet}).value_or(Score());
  double sum = 0;
  double count = 0;
  for (const Score::Label& label : score.labels) {
    // A label that never varies has none.
    if (!label.model.contains("r2") || std::isnan(label.baseline.at("r2"))) continue;
    sum += label.model.at("r2");
    ++count;
  }
  logs[kValidationR2] = count > 0 ? sum / count : 0;
}

BestWeights::BestWeights(const std::string& monitor, std::optional<std::int64_t> patience)
    : EarlyStopping(
          {.monitor = monitor,
           .patience = patience.value_or(std::numeric_limits<std::int64_t>::max()),
           .mode = monitor == kValidationR2 ? callbacks::Mode::Max : callbacks::Mode::Auto,
           .restore_best_weights = true}),
      monitor_(monitor) {}

// A small validation set often gives equal accuracies. The loss decides between those, by a share
// that is too small to show in a float32.
void BestWeights::on_epoch_end(std::int64_t epoch, Logs& logs) {
  Logs ranked = logs;
  ranked[monitor_] *= 1 + 1e-9 / (1 + logs["val_loss"]);
  EarlyStopping::on_epoch_end(epoch, ranked);
}

}  // namespace surefit::cli
