#pragma once

// Where a model's weights lie in Keras's weights file. A layer's path in it, such as
// "layers/dense_1/vars/0", follows from its class and its position, and not from its name.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/json.h"
#include "nn/functional.h"

namespace surefit::keras {

constexpr std::string_view kOptimizerGroup = "optimizer/vars";

void require_built(const Model& model);

/// The order in which a file holds the layers of functional models. The default is Surefit's own.
struct LayerOrder {
  MaskEdges masks = MaskEdges::All;
  /// The serialised model, if the file came with it. Its lists of layers then decide.
  std::optional<Json> listed{};
};

struct Group {
  std::string path;
  std::string name;
  Variables variables;
};

/// The groups of a built model's layers. A shared layer lies where it is first met.
std::vector<Group> layer_groups(const Model& model, const LayerOrder& order = {});
/// The group of the optimizer's state for the model's trainable weights.
Group optimizer_group(const Optimizer& optimizer, const Model& model, const LayerOrder& order = {});

}  // namespace surefit::keras
