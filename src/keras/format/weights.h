#pragma once

// Reading and writing Keras's weights file.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/hdf5.h"
#include "io/json.h"
#include "keras/format/weight_layout.h"
#include "surefit/model.h"

namespace surefit::keras {

/// The file for a built model, with the optimizer's state if the model is compiled.
std::string write_weights(const Model& model);

/// What a weights file holds. Each `load` checks everything before it changes anything: a value
/// that is missing, left over or of another shape throws an InputError that names its path.
class SavedWeights {
 public:
  /// Errors call the file `name`.
  SavedWeights(std::string_view image, std::string name);

  /// For a model that was read from `object`, which was saved together with these weights. They
  /// then go by the order in which `object` lists the layers. The model's own order can differ:
  /// masks are a part of its graph, as in Keras 3.15, and Keras 3.16 leaves them out.
  void follow_order_of(const Json& object) { order_.listed = object; }
  /// For any other model and a file that Keras may have written: finds which release's order the
  /// file has, or throws. `image` is that of the constructor, and `config` gives a .keras file's.
  void find_order_for(const Model& model, bool with_optimizer, std::string_view image,
                      const std::function<std::optional<Json>()>& config);

  /// Whether the model's layers have exactly these values.
  bool equal_layers_of(const Model& model) const;
  void load_layers(const Model& model) const;
  /// Gives `optimizer` the state for the model's trainable weights, if the file has any.
  void load_optimizer(const Optimizer& optimizer, const Model& model) const;
  /// The layers, and the optimizer if the model is compiled.
  void load_all(const Model& model) const;

 private:
  struct Assignment {
    Variable variable;
    Tensor value;
  };
  using Assignments = std::vector<Assignment>;

  Assignments match_layers(const Model& model) const;
  Assignments match_optimizer(const Optimizer& optimizer, const Model& model) const;
  Assignment match(const Variable& variable, Datasets& left, const std::string& path,
                   std::string_view remedy) const;

  std::string name_;
  Datasets layers_;
  Datasets optimizer_;
  LayerOrder order_;
};

}  // namespace surefit::keras
