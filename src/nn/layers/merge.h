#pragma once

#include "nn/layer.h"

namespace surefit {

/// Whether `layer` merges inputs, which Keras gives it as a list even if there is only one.
bool takes_list(const LayerImpl& layer);

}  // namespace surefit
