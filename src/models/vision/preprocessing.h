#pragma once

// The preprocessing that a Hugging Face folder states, and the usual ones.

#include <optional>

#include "io/json.h"
#include "models/vision/backbone.h"

namespace surefit::vision {

/// The means and deviations of ImageNet's red, green and blue.
void scale_as_imagenet(Preprocessing& steps);
/// To values from -1 to 1.
void scale_symmetrically(Preprocessing& steps);

/// That of most of the family's models on Hugging Face's hub, given transformers' config.json.
Preprocessing usual_for_resnet(const Json& config);
Preprocessing usual_for_vit(const Json& config);
/// From transformers' preprocessor_config.json. What that leaves out is as in `usual`.
Preprocessing read_image_processor(const Json& config, Preprocessing usual);
/// From timm's pretrained_cfg.
Preprocessing read_pretrained_config(const Json& config);

/// With the user's size, if one is given. The network then sees the whole of what is read.
Preprocessing at_size(Preprocessing steps, const ImageOptions& size);

}  // namespace surefit::vision
