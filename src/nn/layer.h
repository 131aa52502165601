#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "nn/description.h"
#include "nn/model_lock.h"
#include "nn/spec.h"
#include "surefit/layers.h"
#include "surefit/masks.h"
#include "surefit/random.h"

namespace surefit {

/// What passes through every layer of one forward pass, beside the tensors.
struct CallContext {
  bool training = false;
  /// What activity regularizers and layers have added. Weights' penalties are not among them.
  Tensors losses{};
  /// Whether the pass only finds out shapes, with large numbers standing in for unknown sizes.
  bool sizes_stand_in = false;

  void add_loss(const Tensor& scalar) { losses.push_back(scalar); }
  /// Calls an inner layer of one input and one output.
  Tensor call(const Layer& layer, const Tensor& x);
};

/// The inside of a Layer. A layer states only how it computes: output shapes come from tracing it.
///
/// Masks ride on tensors. A layer reads an input's with `mask_of`, and gives an output one with
/// `with_mask` or by `keeps_mask`. A mask or lengths given at the call arrive as the first input's
/// mask, and initial states as further inputs.
///
/// Under mixed precision a layer multiplies matrices in `compute_dtype()`, and computes all else in
/// float32. Its outputs are rounded for it.
class LayerImpl {
 public:
  static LayerImpl& of(const Layer& layer) { return *layer.impl_; }
  static Layer handle(std::shared_ptr<LayerImpl> impl) { return Layer(std::move(impl)); }

  virtual ~LayerImpl() = default;
  LayerImpl(const LayerImpl&) = delete;
  LayerImpl& operator=(const LayerImpl&) = delete;

  /// Builds the layer on first use, and calls it.
  Tensors operator()(const Tensors& inputs, CallContext& context);
  /// Creates the weights unless they exist.
  void build_once(const std::vector<Shape>& inputs);
  /// The same, ahead of a call that only finds out shapes.
  virtual void build_for(const Specs& inputs);

  const std::string& class_name() const { return class_name_; }
  const std::string& name() const { return name_; }
  virtual bool built() const { return built_; }
  bool trainable() const { return trainable_; }
  void set_trainable(bool trainable);
  /// float32, or bfloat16 under "mixed_bfloat16".
  DType compute_dtype() const { return compute_dtype_; }
  /// For this layer and those inside it.
  void set_compute_dtype(DType dtype);
  /// Sets both for this layer alone, and leaves its weights as they are.
  void set_own_modes(bool trainable, DType compute_dtype) {
    trainable_ = trainable;
    compute_dtype_ = compute_dtype;
  }

  /// This layer, then all those inside it, depth first. A shared layer comes once.
  std::vector<LayerImpl*> all_layers();
  Variables weights();
  /// Without those of inner layers, in the order of `add_weight`.
  Variables own_weights() const;
  /// Those of `own_weights()` that are learned, and still hold what an initializer drew at random.
  Variables own_random_weights() const;
  /// For each of `weights()`, whether the program has assigned or loaded it since it was built or
  /// last settled.
  std::vector<bool> assigned_weights();
  /// Marks the present values of `weights()` as those that training left.
  void settle_weights();
  /// The random streams of `all_layers()`, in a fixed order.
  std::vector<random::Generator> generators();
  /// The penalty on each trainable weight that has a regularizer, inner layers' included. A pass's
  /// whole regularisation is these and its context's `losses`.
  Tensors weight_penalties();
  /// Its penalty on each output, divided by the batch size, is added to the context's losses.
  void set_activity_regularizer(const Regularizer& regularizer) { activity_ = regularizer; }
  /// With the name, whether it is trainable, any activity regularizer and any mixed policy.
  virtual Description describe() const;

  /// The layers directly inside this one.
  virtual std::vector<Layer> sublayers() const { return sublayers_; }
  /// Keras's attribute for each of `sublayers()`, such as "forward_layer", which names its group
  /// in a weights file. Empty for a model, whose layers go by class under "layers".
  const std::vector<std::string>& sublayer_attributes() const { return attributes_; }
  /// The attribute, such as "cell", of the object in which Keras keeps `own_weights()`. Empty if
  /// Keras's layer holds them itself.
  virtual std::string weights_attribute() const { return {}; }
  /// Whether outputs that have no mask get the first input's: Keras's supports_masking.
  virtual bool keeps_mask() const { return false; }
  virtual bool is_model() const { return false; }
  /// How many calls of layers one call of this layer makes, with its own.
  virtual std::int64_t call_count() const { return 1; }
  /// The activation that the output comes from, given the one that the input came from.
  virtual std::string activation_after(const std::string& /*before*/) const { return "linear"; }

  /// Keeps other threads from this layer or model while the result lives.
  ModelLock::Guard lock(ModelLock::Use use = ModelLock::Use::Brief) { return {lock_, name_, use}; }
  ModelLock::Pause pause_lock() { return ModelLock::Pause(lock_); }

  /// Throws an InputError that begins with this layer's class and name.
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) const {
    fail("{} \"{}\": {}", class_name_, name_, fmt::format(format, std::forward<Args>(args)...));
  }

 protected:
  using Config = decltype(Description::config);

  /// An empty `name` becomes `stem`, numbered if need be.
  LayerImpl(std::string class_name, std::string_view stem, const std::string& name);

  /// Runs `action`, and puts this layer's class and name in front of an InputError from it.
  template <class Action>
  auto naming_errors(const Action& action) const {
    try {
      return action();
    } catch (const InputError& error) {
      if (std::string_view(error.what()).starts_with(class_name_ + " \"" + name_)) throw;
      refuse("{}", error.what());
    }
  }

  /// Runs once, eagerly, before the first call. A size that is not known yet, such as the length
  /// of a sequence, is kAnySize, and `add_weight` refuses a shape that holds it.
  virtual void build_weights(const std::vector<Shape>& /*inputs*/) {}
  virtual Tensors forward(const Tensors& inputs, CallContext& context) = 0;
  /// The constructor's arguments, under Keras's names.
  virtual Config config() const { return {}; }

  /// Call in Keras's order. A weight that is not `learned` is state that no optimizer touches.
  Variable add_weight(std::string_view name, const Shape& shape, const Initializer& initializer,
                      bool learned = true);
  /// A learned weight. The regularizer need not be defined. The initializer takes its fans from
  /// `drawn_as`, if that is given.
  Variable add_weight(std::string_view name, const Shape& shape, const Initializer& initializer,
                      const Regularizer& regularizer, const Shape& drawn_as = {});
  /// A random stream that checkpoints save. Call it in the constructor.
  random::Generator add_generator(std::optional<std::uint64_t> seed);
  /// Call in the order of Keras's weights.
  void add_sublayer(std::string attribute, const Layer& layer);

  /// rows kernel + bias, in `compute_dtype()`. The bias need not be defined.
  Tensor affine(const Tensor& rows, const Tensor& kernel, const Tensor& bias) const;

 private:
  /// `output` in the dtype in which it passes to the next layer.
  Tensor passed_on(const Tensor& output, const Tensors& inputs) const;

  struct Weight {
    Variable variable;
    bool learned;
    bool random;  ///< Whether its initializer draws random numbers.
    Regularizer regularizer{};
    std::uint64_t settled_version = 0;
  };

  Weight& create_weight(std::string_view name, const Shape& shape, const Shape& drawn_as,
                        const Initializer& initializer, bool learned);

  std::string class_name_;
  std::string name_;
  std::vector<Weight> weights_;
  std::vector<random::Generator> generators_;
  std::vector<Layer> sublayers_;
  std::vector<std::string> attributes_;
  Regularizer activity_;
  bool built_ = false;
  bool trainable_ = true;
  DType compute_dtype_ = DType::Float32;
  ModelLock lock_;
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

/// `x` with the mask that a call of `layer` states, in either form, if it states one.
Tensor masked_input(const LayerImpl& layer, const Tensor& x, const Tensor& mask,
                    const Tensor& lengths);

}  // namespace surefit
