#pragma once

// The weights of PyTorch's modules, as Keras's layers. Each layer gets its sizes from the file, so
// a model is never larger than its file, whatever a config says.

#include <map>
#include <string>

#include "io/safetensors.h"
#include "surefit/layers.h"

namespace surefit::vision {

class TorchWeights {
 public:
  /// The folder's model.safetensors. Names are taken without `prefix`, if they have it.
  TorchWeights(const std::string& folder, const std::string& prefix);

  const std::string& path() const { return file_.path(); }
  bool has(const std::string& name) const { return names_.contains(name); }
  /// Throws unless the tensor is there, has `rank` axes and is not empty.
  const Shape& shape(const std::string& name, std::size_t rank) const;
  /// As float32. Throws unless it has this shape.
  Tensor take(const std::string& name, const Shape& shape);
  /// The module's bias, or zeros if it has none.
  Tensor bias(const std::string& module, std::int64_t size);
  /// Throws if a tensor was not taken, other than those of a head and counts of batches.
  void require_all_taken() const;

  // These apply the module of this name.

  /// With `margin` zeros on each side. By default that is half the kernel's size.
  Symbol conv(const std::string& module, Symbol x, std::int64_t stride, std::int64_t margin = -1);
  Symbol linear(const std::string& module, const Symbol& x,
                const std::string& activation = "linear");
  Symbol batch_norm(const std::string& module, const Symbol& x);
  Symbol layer_norm(const std::string& module, const Symbol& x, double epsilon);

  /// A layer's name for a module's, without the dots that Keras on PyTorch refuses.
  static std::string layer_name(std::string module);

 private:
  SafetensorsFile file_;
  std::map<std::string, std::string> names_;  ///< Those in the file, by those without the prefix.
  std::map<std::string, std::string> left_;
};

}  // namespace surefit::vision
