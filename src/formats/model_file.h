#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"
#include "surefit/model.h"

namespace surefit {

/// A file of model JSON. Each part of its compile_config is read, and checked, when it is asked
/// for, so an optimizer that Surefit lacks is no obstacle to a caller who replaces it.
class ModelFile {
 public:
  explicit ModelFile(const std::string& path);

  /// With fresh weights, and not compiled.
  const Model& model() const { return model_; }
  /// The same model, compiled as the file says if it says anything.
  Model compiled_model() const;

  /// These are empty, or not defined, if the file's compile_config leaves them out.
  std::optional<Optimizer> optimizer() const;
  Loss loss() const;
  std::optional<std::vector<Metric>> metrics() const;

 private:
  Json compile_config() const;
  template <class Made>
  Made checked(Made made) const;

  Json root_;
  Model model_;
};

}  // namespace surefit
