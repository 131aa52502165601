#include "keras/model_ensemble.h"

#include "ir/notes.h"
#include "nn/functional.h"
#include "surefit/conv_layers.h"
#include "surefit/functional.h"

namespace surefit {
namespace {

constexpr const char* kEnsembleMean = "mean_of_ensemble";

/// Null unless the model is an ensemble.
const LayerCall* mean_call(const ModelImpl& model) {
  const auto* graph = dynamic_cast<const FunctionalModel*>(&model);
  if (graph == nullptr || graph->outputs().size() != 1) return nullptr;
  const LayerCall& last = LayerCall::of(graph->outputs()[0]);
  if (last.inputs.size() != 1) return nullptr;
  const LayerCall& mean = LayerCall::of(last.inputs[0]);
  const bool is_it =
      mean.layer.name() == kEnsembleMean && mean.impl().class_name() == "GlobalAveragePooling1D";
  return is_it ? &mean : nullptr;
}

}  // namespace

Symbol ensemble_mean(const Symbol& members) {
  return GlobalAveragePooling1D({.name = kEnsembleMean})(members);
}

bool is_ensemble(const ModelImpl& model) { return mean_call(model) != nullptr; }

Model with_members(const ModelImpl& ensemble) {
  const auto& graph = dynamic_cast<const FunctionalModel&>(ensemble);
  const Symbol& output = graph.outputs()[0];
  const Symbol members = LayerCall::of(output).layer(mean_call(ensemble)->inputs.at(0));
  return Functional(graph.inputs(), Symbols{output, members}, {.name = graph.name()});
}

Tensor loss_of_members(const Loss& loss, const Tensor& labels, const Tensor& members,
                       const Tensor& sample_weight) {
  // The guards are to judge the ensemble's loss, and to know nothing of this one.
  Notes unread;
  const NoteScope scope(unread);
  const Tensor rows = reshape(labels, {labels.dim(0), 1, -1});
  return loss(broadcast_to(rows, {rows.dim(0), members.dim(1), rows.dim(2)}), members,
              sample_weight);
}

}  // namespace surefit
