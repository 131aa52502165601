#pragma once

// From Keras's serialised objects to Surefit's. After any of these, the document's
// `refuse_unread_keys` reports the options that they did not know.

#include "io/json.h"
#include "surefit/model.h"
#include "surefit/regularizers.h"

namespace surefit::keras {

Model read_model(const Json& object);
/// Any layer but a model or an input.
Layer read_layer(const Json& object);
/// Reads what every layer's config may hold, other than its name.
void read_layer_basics(const Json& config, const Layer& layer);
LayerOptions read_layer_options(const Json& config);

Initializer read_initializer(const Json& value);
/// Null gives no regularizer.
Regularizer read_regularizer(const Json& value);
Optimizer read_optimizer(const Json& value);
Loss read_loss(const Json& value);
Metric read_metric(const Json& value);
/// All of a compile_config but its optimizer: losses, their weights, and metrics.
TrainingSetup read_objectives(const Json& config, const Model& model, bool with_loss = true);

}  // namespace surefit::keras
