#pragma once

// Layers of your own. Write the forward pass with operations on tensors: gradients, output shapes
// and kernels for every device follow from it.
//
//     struct Scale : LayerDefinition {
//       void build(const std::vector<Shape>& inputs, LayerBuilder& layer) override {
//         factor = layer.add_weight("factor", {inputs[0].back()}, {.initializer = "ones"});
//       }
//       Tensors call(const Tensors& inputs, LayerPass&) override { return {inputs[0] * factor}; }
//       Variable factor;
//     };
//     model.add(CustomLayer("Scale", std::make_unique<Scale>()));

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "surefit/layers.h"
#include "surefit/random.h"

namespace surefit {

struct CallContext;
class CustomLayerImpl;

/// The arguments that a layer was made with, as they are saved.
using LayerConfig = std::map<std::string, std::variant<bool, double, std::string>>;

struct WeightOptions {
  Initializer initializer = "glorot_uniform";
  Regularizer regularizer{};
  bool trainable = true;  ///< If not, it is state that the layer assigns itself.
};

/// What is added here is trained, frozen, counted and saved with the layer.
class LayerBuilder {
 public:
  Variable add_weight(const std::string& name, const Shape& shape,
                      const WeightOptions& options = {});
  /// An inner layer, to be called through `LayerPass::call`. `attribute` names it in files.
  void add_layer(const std::string& attribute, const Layer& layer);
  random::Generator add_generator(std::optional<std::uint64_t> seed = {});

 private:
  friend class CustomLayerImpl;
  explicit LayerBuilder(CustomLayerImpl& layer) : layer_(&layer) {}
  CustomLayerImpl* layer_;
};

/// One forward pass through a model.
class LayerPass {
 public:
  bool training() const;
  /// Adds a scalar to the loss that is trained and reported.
  void add_loss(const Tensor& scalar);
  /// Calls an inner layer as a part of this pass.
  Tensors call(const Layer& layer, const Tensors& inputs);

 private:
  friend class CustomLayerImpl;
  explicit LayerPass(CallContext& context) : context_(&context) {}
  CallContext* context_;
};

class LayerDefinition {
 public:
  virtual ~LayerDefinition() = default;

  /// Runs once, before the first call. A size that is not known yet is kAnySize.
  virtual void build(const std::vector<Shape>& /*inputs*/, LayerBuilder& /*layer*/) {}
  /// It is traced, so it cannot read elements. `mask_of` and `with_mask` reach the masks.
  virtual Tensors call(const Tensors& inputs, LayerPass& pass) = 0;
  /// Whether outputs that have no mask get the first input's.
  virtual bool keeps_mask() const { return false; }
  /// What the factory given to `register_layer` needs to make this layer again.
  virtual LayerConfig config() const { return {}; }
};

struct CustomLayer : Layer {
  CustomLayer(const std::string& class_name, std::unique_ptr<LayerDefinition> definition,
              const LayerOptions& options = {});
};

using LayerFactory = std::function<std::unique_ptr<LayerDefinition>(const LayerConfig&)>;

/// Lets this program save and load models that hold layers of this class. The factory must check
/// its config, which comes from a file. It replaces any earlier one of that name.
void register_layer(const std::string& class_name, LayerFactory factory);

}  // namespace surefit
