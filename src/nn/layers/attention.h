#pragma once

// What Keras's files need to know of MultiHeadAttention, whose calls are unlike other layers'.

#include "nn/layer.h"

namespace surefit {

bool is_attention(const LayerImpl& layer);
/// Keras states this at each call, and we for the layer.
bool is_causal(const LayerImpl& attention);
void set_causal(LayerImpl& attention, bool causal);

}  // namespace surefit
