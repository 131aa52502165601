#pragma once

#include <optional>
#include <string>

#include "io/json.h"
#include "keras/format/weights.h"
#include "surefit/model.h"

namespace surefit {

/// A .keras file, or model JSON. Each part of its compile_config is read, and checked, when it is
/// asked for, so an optimizer that Surefit lacks is no obstacle to a caller who replaces it.
class ModelFile {
 public:
  explicit ModelFile(const std::string& path);

  bool has_weights() const { return weights_.has_value(); }
  /// The model, not compiled. It has the file's weights, or fresh ones if the file has none.
  const Model& model() const { return model_; }
  /// The same model, compiled as the file says if it says anything.
  Model compiled_model() const;

  /// The file's optimizer, if it names one. `with_state` also loads the optimizer's variables.
  std::optional<Optimizer> optimizer(bool with_state = true) const;
  /// The rest of the compile_config. What it leaves out is empty, or not defined.
  TrainingSetup objectives(bool with_loss = true) const;
  bool lists_metrics() const;

 private:
  Json compile_config() const;
  template <class Made>
  Made checked(Made made) const;

  std::string path_;
  Json root_;
  Model model_;
  std::optional<keras::SavedWeights> weights_;
};

}  // namespace surefit
