#include "nn/model_state.h"

#include "nn/custom_layer.h"

namespace surefit {

ModelState ModelState::of(ModelImpl& model) {
  ModelState state{model.compilations, model.all_layers()};
  for (const LayerImpl* layer : state.layers) {
    state.trainable_layers.push_back(layer->trainable());
    state.compute_dtypes.push_back(layer->compute_dtype());
    for (const Variable& weight : layer->own_weights())
      state.trainable_weights.push_back(weight.trainable());
    if (const auto* custom = dynamic_cast<const CustomLayerImpl*>(layer))
      state.configs.push_back(custom->settings());
  }
  return state;
}

}  // namespace surefit
