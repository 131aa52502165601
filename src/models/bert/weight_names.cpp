// BERT's weights under the names, and in the layouts, that Hugging Face gives them.

#include <algorithm>

#include "core/tensor_impl.h"
#include "ir/eager_scope.h"
#include "models/bert/model.h"
#include "nn/model.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using Names = std::vector<std::string>;

/// Hugging Face's module for each layer that has weights, in the order of ours.
std::vector<Names> modules_of(const BertConfig& config) {
  std::vector<Names> modules;
  for (const char* name :
       {"word_embeddings", "position_embeddings", "token_type_embeddings", "LayerNorm"}) {
    modules.push_back({fmt::format("embeddings.{}", name)});
  }
  for (std::int64_t block = 0; block < config.num_hidden_layers; ++block) {
    const auto in_block = [&](const char* name) {
      return fmt::format("encoder.layer.{}.{}", block, name);
    };
    modules.push_back({in_block("attention.self.query"), in_block("attention.self.key"),
                       in_block("attention.self.value")});
    for (const char* name : {"attention.output.dense", "attention.output.LayerNorm",
                             "intermediate.dense", "output.dense", "output.LayerNorm"}) {
      modules.push_back({in_block(name)});
    }
  }
  modules.push_back({"pooler.dense"});
  return modules;
}

}  // namespace

Shape HuggingFaceWeight::stored_shape() const {
  Shape shape = variable.shape();
  shape.back() /= std::ssize(names);
  if (transposed) std::ranges::reverse(shape);
  return shape;
}

Tensors HuggingFaceWeight::stored() const {
  const EagerScope eager;
  Tensors parts = split(transfer(variable, Device::cpu()), std::ssize(names), -1);
  for (Tensor& part : parts) part = transposed ? transpose(part) : part;
  return parts;
}

void HuggingFaceWeight::assign(const Tensors& stored) const {
  const EagerScope eager;
  Tensors parts;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Tensor& part = stored.at(i);
    if (part.shape() != stored_shape() || !is_floating(part.dtype())) {
      fail("{}: expected floats of shape {}, got {}", names[i], to_string(stored_shape()),
           to_string(type_of(part)));
    }
    parts.push_back(cast(transposed ? transpose(part) : part, DType::Float32));
  }
  variable.assign(parts.size() == 1 ? parts[0] : concatenate(parts, -1));
}

std::vector<HuggingFaceWeight> hugging_face_weights(const Model& model) {
  std::vector<Names> modules = modules_of(bert_config(model));
  if (ModelImpl::of(model).class_name() == "BertClassifier") {
    for (Names& names : modules) {
      for (std::string& name : names) name.insert(0, "bert.");
    }
    modules.push_back({"classifier"});
  }
  std::vector<HuggingFaceWeight> weights;
  std::size_t next = 0;
  for (const LayerImpl* layer : ModelImpl::of(model).all_layers()) {
    const Variables own = layer->own_weights();
    if (own.empty()) continue;
    const Names& module = modules.at(next++);
    for (std::size_t i = 0; i < own.size(); ++i) {
      Names names = module;
      for (std::string& name : names) name += i == 0 ? ".weight" : ".bias";
      weights.push_back({own[i], names, i == 0 && layer->class_name() == "Dense"});
    }
  }
  return weights;
}

}  // namespace surefit
