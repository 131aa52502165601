#include "models/vision/torch_weights.h"

#include <algorithm>
#include <filesystem>

#include "core/errors.h"
#include "io/stream.h"
#include "surefit/conv_layers.h"
#include "surefit/normalization_layers.h"
#include "surefit/ops.h"
#include "surefit/reshaping_layers.h"

namespace surefit::vision {
namespace {

std::string safetensors_in(const std::filesystem::path& folder) {
  constexpr const char* kFile = "model.safetensors";
  std::error_code error;
  if (exists(symlink_status(folder / kFile, error))) return folder / kFile;
  for (const auto& [name, problem] :
       {std::pair("pytorch_model.bin", "is a pickle, which could run code, so it is not read"),
        std::pair("model.safetensors.index.json", "lists shards, which are not supported")}) {
    if (!exists(folder / name, error)) continue;
    fail("{}: {}; fetch {} instead, or load the model in Python and save it as that one file",
         (folder / name).string(), problem, kFile);
  }
  fail("{}: has no {}", folder.string(), kFile);
}

bool is_of_head(const std::string& name) {
  const std::string part = name.substr(0, name.find('.'));
  return part == "classifier" || part == "fc" || part == "head" || part == "pooler";
}

/// Calls the layer, and gives it its weights.
Symbol loaded(const Layer& layer, const Symbol& x, const Tensors& weights) {
  Symbol y = layer(x);
  layer.set_weights(weights);
  return y;
}

}  // namespace

TorchWeights::TorchWeights(const std::string& folder, const std::string& prefix)
    : file_(safetensors_in(folder)) {
  for (const std::string& name : file_.names()) {
    const auto [other, is_new] =
        names_.emplace(name.starts_with(prefix) ? name.substr(prefix.size()) : name, name);
    if (is_new) continue;
    fail("{}: {} and {} name the same weight", path(), printable(other->second, 100),
         printable(name, 100));
  }
  left_ = names_;
}

const Shape& TorchWeights::shape(const std::string& name, std::size_t rank) const {
  if (!has(name))
    fail("{}: lacks {}, a weight of the model that config.json describes", path(), name);
  const Shape& found = file_.shape(names_.at(name));
  if (found.size() != rank || element_count(found) == 0)
    fail("{}: {}: expected {} axes with elements, got {}", path(), name, rank, to_string(found));
  return found;
}

Tensor TorchWeights::take(const std::string& name, const Shape& wanted) {
  if (const Shape& found = shape(name, wanted.size()); found != wanted) {
    fail("{}: {} has the shape {}, but the layers around it need {}", path(), name,
         to_string(found), to_string(wanted));
  }
  const Tensor stored = file_.read(names_.at(name));
  if (!is_floating(stored.dtype()))
    fail("{}: {}: expected floats, got {}", path(), name, to_string(stored.dtype()));
  left_.erase(name);
  return cast(stored, DType::Float32);
}

Tensor TorchWeights::bias(const std::string& module, std::int64_t size) {
  return has(module + ".bias") ? take(module + ".bias", {size}) : zeros({size});
}

void TorchWeights::require_all_taken() const {
  for (const auto& [name, stored] : left_) {
    if (is_of_head(name) || name.ends_with(".num_batches_tracked")) continue;
    fail("{}: {} has no place in the model that config.json describes, so this is another kind",
         path(), printable(stored, 100));
  }
}

Symbol TorchWeights::conv(const std::string& module, Symbol x, std::int64_t stride,
                          std::int64_t margin) {
  const Shape size = shape(module + ".weight", 4);  // Filters, channels of a group, height, width.
  const std::int64_t channels = x.shape().back(), window = size[2];
  const std::int64_t groups = std::max<std::int64_t>(channels / size[1], 1);
  Tensors weights{transpose(take(module + ".weight", {size[0], channels / groups, window, window}),
                            {2, 3, 1, 0})};
  if (has(module + ".bias")) weights.push_back(bias(module, size[0]));
  if (margin < 0) margin = window / 2;
  // With a stride, Keras's "same" pads the start less than PyTorch does.
  const bool is_same = stride == 1 && 2 * margin + 1 == window;
  if (!is_same && margin > 0) x = ZeroPadding2D(margin, {.name = layer_name(module + ".pad")})(x);
  const Conv2D layer(size[0], window, "linear",
                     {.strides = stride,
                      .padding = is_same ? "same" : "valid",
                      .groups = groups,
                      .use_bias = weights.size() == 2,
                      .name = layer_name(module)});
  return loaded(layer, x, weights);
}

Symbol TorchWeights::linear(const std::string& module, const Symbol& x,
                            const std::string& activation) {
  const std::int64_t units = shape(module + ".weight", 2)[0];
  const Tensors weights{transpose(take(module + ".weight", {units, x.shape().back()})),
                        take(module + ".bias", {units})};
  return loaded(Dense(units, activation, {.name = layer_name(module)}), x, weights);
}

Symbol TorchWeights::batch_norm(const std::string& module, const Symbol& x) {
  Tensors weights;
  for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"})
    weights.push_back(take(module + part, {x.shape().back()}));
  return loaded(BatchNormalization({.momentum = 0.9, .epsilon = 1e-5, .name = layer_name(module)}),
                x, weights);
}

Symbol TorchWeights::layer_norm(const std::string& module, const Symbol& x, double epsilon) {
  const Shape size{x.shape().back()};
  return loaded(LayerNormalization({.epsilon = epsilon, .name = layer_name(module)}), x,
                {take(module + ".weight", size), take(module + ".bias", size)});
}

std::string TorchWeights::layer_name(std::string module) {
  std::ranges::replace(module, '.', '_');
  return module;
}

}  // namespace surefit::vision
