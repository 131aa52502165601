#pragma once

// The networks of Hugging Face's folders, in stock Keras layers, so that Keras loads them too. Each
// goes from preprocessed images to the features that the folder's own head takes.

#include <string>

#include "io/json.h"
#include "models/vision/torch_weights.h"

namespace surefit::vision {

struct Network {
  Symbol features;
  std::string description;
};

// `config` is the folder's config.json.

Network transformers_resnet(const Symbol& images, TorchWeights& weights, const Json& config);
Network timm_resnet(const Symbol& images, TorchWeights& weights);
Network transformers_vit(const Symbol& images, TorchWeights& weights, const Json& config);
Network timm_vit(const Symbol& images, TorchWeights& weights, std::int64_t heads);

}  // namespace surefit::vision
