#pragma once

// The callbacks behind --early-stopping.

#include <optional>
#include <string>

#include "surefit/dataset.h"
#include "surefit/model.h"

namespace surefit::cli {

constexpr const char* kValidationR2 = "val_r2";

/// Whether the compiled model predicts several amounts. Its loss then follows the one with the
/// largest numbers, and says little about the others.
bool has_several_amounts(const Model& model, const Dataset& data);

/// Logs kValidationR2: the mean of the labels' R² on the validation set.
class ValidationR2 : public Callback {
 public:
  ValidationR2(Dataset validation, std::int64_t batch_size);
  void on_epoch_end(std::int64_t epoch, Logs& logs) override;
  std::vector<std::string> added_logs() const override { return {kValidationR2}; }

 private:
  Dataset validation_;
  std::int64_t batch_size_;
};

/// Leaves the model with the weights of the epoch that validated best.
class BestWeights : public callbacks::EarlyStopping {
 public:
  BestWeights(const std::string& monitor, std::optional<std::int64_t> patience);
  void on_epoch_end(std::int64_t epoch, Logs& logs) override;

 private:
  std::string monitor_;
};

}  // namespace surefit::cli
