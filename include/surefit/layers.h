#pragma once

// Layers, with Keras's names, defaults and numerics. The first axis of every input is the batch.
// Layers that compute take integer inputs as float32, and never rescale them.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "surefit/initializers.h"
#include "surefit/regularizers.h"
#include "surefit/symbol.h"
#include "surefit/tensor.h"
#include "surefit/variable.h"

namespace surefit {

class LayerImpl;

/// In a shape given to `Input` or `build`, an axis of any size: Keras's None.
constexpr std::int64_t kAnySize = -1;

struct CallOptions {
  bool training = false;    ///< Dropout acts only in training.
  Tensor mask{};            ///< [batch, steps]: replaces the mask of the first input.
  Tensor lengths{};         ///< [batch]: instead of `mask`, how many steps of each row are real.
  Tensors initial_state{};  ///< For a recurrent layer: the same as further inputs.
  /// Receives the scalars that regularizers add to the loss, for a custom training loop.
  Tensors* losses = nullptr;
};

/// Copies are the same layer, and share its weights.
class Layer {
 public:
  /// Creates the weights on first use. Works eagerly, under a tape and inside `compile`.
  Tensor operator()(const Tensor& input, const CallOptions& options = {}) const;
  Tensor operator()(const Tensors& inputs, const CallOptions& options = {}) const;
  /// The same for a layer with any number of outputs.
  Tensors call(const Tensors& inputs, const CallOptions& options = {}) const;

  /// Records a call for a Functional model. Creates the weights, and checks the shapes, at once.
  Symbol operator()(const Symbol& input, const SymbolOptions& options = {}) const;
  Symbol operator()(const Symbols& inputs, const SymbolOptions& options = {}) const;
  Symbols call(const Symbols& inputs, const SymbolOptions& options = {}) const;

  /// Creates the weights now. The first size is the batch's, and is ignored.
  void build(const Shape& input_shape) const;
  bool built() const;

  const std::string& name() const;
  bool trainable() const;
  /// Freezes or thaws this layer and those inside it, from the next `fit` on.
  void set_trainable(bool trainable) const;

  /// "float32", the default, or "mixed_bfloat16".
  std::string dtype_policy() const;
  /// Sets it for this layer and those inside it. Under "mixed_bfloat16", matrix products and what
  /// passes between layers are bfloat16; weights, statistics, softmax, losses and a model's outputs
  /// stay float32. On a GPU it needs compute capability 8.0.
  void set_dtype_policy(const std::string& policy) const;

  /// In Keras's order, with those of inner layers. Empty until the layer is built.
  Variables weights() const;
  Variables trainable_weights() const;
  /// The values of `weights()`, on the CPU.
  Tensors get_weights() const;
  /// Assigns all of `weights()`, or none if any value has the wrong shape or dtype.
  void set_weights(const Tensors& values) const;
  /// The number of elements in `weights()`.
  std::int64_t count_params() const;

 protected:
  explicit Layer(std::shared_ptr<LayerImpl> impl);

 private:
  friend class LayerImpl;
  std::shared_ptr<LayerImpl> impl_;
};

struct LayerOptions {
  std::string name{};  ///< By default "dense", "dense_1" and so on.
};

struct InputOptions {
  /// Floats are cast to any other dtype. Data of other dtypes stays as it is.
  DType dtype = DType::Float32;
  std::string name{};
};
/// Declares the shape of one sample, without the batch axis: as a Sequential's first layer, or as
/// a symbol that a Functional model starts from. Data of another shape is refused.
struct Input : Layer {
  explicit Input(const Shape& shape, const InputOptions& options = {});
  operator Symbol() const;  // NOLINT(*-explicit-*)
};

struct DenseOptions {
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  std::string name{};
};
/// activation(x kernel + bias): [batch, ..., inputs] to [batch, ..., units].
/// The weights are kernel [inputs, units] and bias [units].
struct Dense : Layer {
  explicit Dense(std::int64_t units, const std::string& activation = "linear",
                 const DenseOptions& options = {});
};

struct DropoutOptions {
  /// The mask's shape, which must broadcast to the input's; kAnySize is the input's size.
  std::optional<Shape> noise_shape{};
  std::optional<std::uint64_t> seed{};
  std::string name{};
};
/// In training, zeroes each element with probability `rate`, in [0, 1), and divides the others
/// by 1 - rate.
struct Dropout : Layer {
  explicit Dropout(double rate, const DropoutOptions& options = {});
};

/// [batch, ...] to [batch, the product of the rest].
struct Flatten : Layer {
  explicit Flatten(const LayerOptions& options = {});
};

/// x * scale + offset.
struct Rescaling : Layer {
  explicit Rescaling(double scale, double offset = 0, const LayerOptions& options = {});
  /// Each list has one value, or one for each place along the last axis.
  Rescaling(const std::vector<double>& scale, const std::vector<double>& offset,
            const LayerOptions& options = {});
};

/// An activation by Keras's name, such as "relu", "gelu" or "softmax".
struct Activation : Layer {
  explicit Activation(const std::string& activation, const LayerOptions& options = {});
};

struct ReLUOptions {
  std::optional<double> max_value{};
  double negative_slope = 0;
  double threshold = 0;
  std::string name{};
};
/// min(x, max_value) above the threshold, and negative_slope * (x - threshold) elsewhere.
struct ReLU : Layer {
  explicit ReLU(const ReLUOptions& options = {});
};
struct LeakyReLU : Layer {
  explicit LeakyReLU(double negative_slope = 0.3, const LayerOptions& options = {});
};
struct ELU : Layer {
  explicit ELU(double alpha = 1, const LayerOptions& options = {});
};
struct Softmax : Layer {
  explicit Softmax(int axis = -1, const LayerOptions& options = {});
};

}  // namespace surefit
