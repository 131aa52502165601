#pragma once

#include "nn/layer.h"
#include "surefit/custom_layer.h"

namespace surefit {

/// Runs a user's LayerDefinition.
class CustomLayerImpl : public LayerImpl {
 public:
  CustomLayerImpl(const std::string& class_name, std::unique_ptr<LayerDefinition> definition,
                  const std::string& name);

  bool keeps_mask() const override { return definition_->keeps_mask(); }
  LayerConfig settings() const { return definition_->config(); }

 private:
  friend class LayerBuilder;

  void build_weights(const std::vector<Shape>& inputs) override;
  Tensors forward(const Tensors& inputs, CallContext& context) override;
  Config config() const override;

  std::unique_ptr<LayerDefinition> definition_;
};

/// What `register_layer` was given for this class, or an empty function.
LayerFactory registered_factory(const std::string& class_name);

}  // namespace surefit
