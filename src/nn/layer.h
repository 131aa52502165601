#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "nn/description.h"
#include "surefit/layers.h"

namespace surefit {

/// What passes through every layer of one forward pass, beside the tensors.
struct CallContext {
  bool training = false;
};

/// The inside of a Layer. A layer states only how it computes: output shapes come from tracing it.
class LayerImpl {
 public:
  static LayerImpl& of(const Layer& layer) { return *layer.impl_; }

  virtual ~LayerImpl() = default;
  LayerImpl(const LayerImpl&) = delete;
  LayerImpl& operator=(const LayerImpl&) = delete;

  /// Builds the layer on first use, and calls it.
  Tensors operator()(const Tensors& inputs, CallContext& context);

  const std::string& class_name() const { return class_name_; }
  const std::string& name() const { return name_; }
  virtual bool built() const { return built_; }
  bool trainable() const { return trainable_; }
  void set_trainable(bool trainable);

  /// This layer, then all those inside it, depth first. A shared layer comes once.
  std::vector<LayerImpl*> all_layers();
  Variables weights();
  Description describe() const;

  /// The layers directly inside this one.
  virtual std::vector<Layer> sublayers() const { return {}; }
  /// The activation that the output comes from, given the one that the input came from.
  virtual std::string activation_after(const std::string& /*before*/) const { return "linear"; }

  /// Throws an InputError that begins with this layer's class and name.
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail("{} \"{}\": {}", class_name_, name_, fmt::format(format, std::forward<Args>(args)...));
  }

 protected:
  using Config = decltype(Description::config);

  /// An empty `name` becomes `stem`, numbered if need be.
  LayerImpl(std::string class_name, std::string_view stem, const std::string& name);

  /// Runs once, eagerly, before the first call.
  virtual void build_weights(const std::vector<Shape>& /*inputs*/) {}
  virtual Tensors forward(const Tensors& inputs, CallContext& context) = 0;
  /// The constructor's arguments, under Keras's names.
  virtual Config config() const { return {}; }

  /// Call in Keras's order. A weight that is not `learned` is state that no optimizer touches.
  Variable add_weight(std::string_view name, const Shape& shape, const Initializer& initializer,
                      bool learned = true);

 private:
  struct Weight {
    Variable variable;
    bool learned;
  };

  void collect_layers(std::vector<LayerImpl*>& found);

  std::string class_name_;
  std::string name_;
  std::vector<Weight> weights_;
  bool built_ = false;
  bool trainable_ = true;
};

/// A layer with one input and one output.
class UnaryLayer : public LayerImpl {
 protected:
  using LayerImpl::LayerImpl;

  virtual void build(const Shape& /*input*/) {}
  virtual Tensor call(const Tensor& x, CallContext& context) = 0;

 private:
  void build_weights(const std::vector<Shape>& inputs) final;
  Tensors forward(const Tensors& inputs, CallContext& context) final;
  void require_one(std::size_t inputs) const;
};

/// A shape with the batch axis in front, and None for kAnySize: "[None, 28, 28]".
std::string with_batch_axis(const Shape& sample);

}  // namespace surefit
