#pragma once

// An ensemble as one model. Its members' outputs lie side by side, and it answers with their mean.
// `fit` knows it by the name of that mean, and trains each member on its own loss. On the loss of
// the mean they would make up for each other's errors, and overfit as one wide network does.

#include <optional>

#include "nn/model.h"

namespace surefit {

/// [batch, members, outputs] to [batch, outputs]. One more layer must follow, such as a softmax,
/// which ends the model and treats each row of outputs alone.
Symbol ensemble_mean(const Symbol& members);

bool is_ensemble(const ModelImpl& model);
/// A model of the same layers with two outputs: the ensemble's, and [batch, members, outputs].
Model with_members(const ModelImpl& ensemble);

/// The mean of the members' losses. `sample_weight` need not be defined.
Tensor loss_of_members(const Loss& loss, const Tensor& labels, const Tensor& members,
                       const Tensor& sample_weight);

}  // namespace surefit
