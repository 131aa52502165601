#pragma once

// Models that are any graph of layers, and the layers that merge branches.
//
//     const Input features({16});
//     const Symbol branch = Dense(16, "relu")(features);
//     Functional model(features, Dense(1)(Add()({features, branch})));

#include <string>
#include <vector>

#include "surefit/model.h"
#include "surefit/ops.h"

namespace surefit {

/// The calls that lead from `inputs`, which are Inputs, to `outputs`. A layer that is called
/// several times shares its weights between the calls. A model is a layer, so models nest.
class Functional : public Model {
 public:
  Functional(const Symbols& inputs, const Symbols& outputs, const LayerOptions& options = {});
  Functional(const Symbol& input, const Symbol& output, const LayerOptions& options = {});
  /// The same model, such as one that was loaded. Throws if it is of another kind.
  explicit Functional(const Model& model);

  const Symbols& inputs() const;
  const Symbols& outputs() const;
  /// What the layer of this name gives here, from which another model can be made. The layer must
  /// be called once, and have one output.
  Symbol output_of(const std::string& layer_name) const;
};

// Arithmetic on symbols, in float32, with NumPy's broadcasting. The result has no mask.
Symbol operator+(const Symbol& a, const Symbol& b);
Symbol operator-(const Symbol& a, const Symbol& b);
Symbol operator*(const Symbol& a, const Symbol& b);
Symbol operator/(const Symbol& a, const Symbol& b);
Symbol operator+(const Symbol& a, double b);
Symbol operator-(const Symbol& a, double b);
Symbol operator*(const Symbol& a, double b);
Symbol operator/(const Symbol& a, double b);
// The tensor is a constant of the model, which is saved in its config.
Symbol operator+(const Symbol& a, const Tensor& b);
Symbol operator-(const Symbol& a, const Tensor& b);
Symbol operator*(const Symbol& a, const Tensor& b);
Symbol operator/(const Symbol& a, const Tensor& b);

/// As for a tensor, so the first Slice is the batch's. The result has no mask.
Symbol slice(const Symbol& x, const std::vector<Slice>& slices);

// These merge inputs element by element. Sizes of 1 broadcast, and an input with fewer axes gets
// new ones after the batch's. If every input has a mask, a step is real where any input's is.

struct Add : Layer {
  explicit Add(const LayerOptions& options = {});
};
/// The first of two inputs minus the second.
struct Subtract : Layer {
  explicit Subtract(const LayerOptions& options = {});
};
struct Average : Layer {
  explicit Average(const LayerOptions& options = {});
};
/// Multiply, Maximum and Minimum leave out an input's masked steps.
struct Multiply : Layer {
  explicit Multiply(const LayerOptions& options = {});
};
struct Maximum : Layer {
  explicit Maximum(const LayerOptions& options = {});
};
struct Minimum : Layer {
  explicit Minimum(const LayerOptions& options = {});
};

/// Joins inputs along `axis`. A step is real if any of its features comes from a real step, or
/// from an input without a mask.
struct Concatenate : Layer {
  explicit Concatenate(int axis = -1, const LayerOptions& options = {});
};

}  // namespace surefit
