// BERT's weights under the names, and in the layouts, that Hugging Face gives them.

#include <algorithm>

#include "core/tensor_impl.h"
#include "ir/eager_scope.h"
#include "models/bert/family.h"
#include "models/bert/model.h"
#include "nn/model.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using Names = std::vector<std::string>;

/// Hugging Face's module for each layer of the encoder that has weights, in the order of ours.
std::vector<Names> modules_of(const BertConfig& config) {
  std::vector<Names> modules{{"embeddings.word_embeddings"}, {"embeddings.position_embeddings"}};
  if (family_of(config) != BertFamily::DistilBert)
    modules.push_back({"embeddings.token_type_embeddings"});
  modules.push_back({"embeddings.LayerNorm"});
  for (std::int64_t block = 0; block < config.num_hidden_layers; ++block)
    std::ranges::move(block_modules(config, block), std::back_inserter(modules));
  return modules;
}

std::vector<Names> head_modules(BertFamily family) {
  if (family == BertFamily::Bert) return {{"bert.pooler.dense"}, {"classifier"}};
  if (family == BertFamily::DistilBert) return {{"pre_classifier"}, {"classifier"}};
  return {{"classifier.dense"}, {"classifier.out_proj"}};
}

}  // namespace

std::vector<Names> block_modules(const BertConfig& config, std::int64_t block) {
  const bool is_distilled = family_of(config) == BertFamily::DistilBert;
  std::vector<Names> modules{{"attention.self.query", "attention.self.key", "attention.self.value"},
                             {"attention.output.dense"},
                             {"attention.output.LayerNorm"},
                             {"intermediate.dense"},
                             {"output.dense"},
                             {"output.LayerNorm"}};
  if (is_distilled) {
    modules = {{"attention.q_lin", "attention.k_lin", "attention.v_lin"},
               {"attention.out_lin"},
               {"sa_layer_norm"},
               {"ffn.lin1"},
               {"ffn.lin2"},
               {"output_layer_norm"}};
  }
  for (Names& names : modules) {
    for (std::string& name : names)
      name = fmt::format("{}.layer.{}.{}", is_distilled ? "transformer" : "encoder", block, name);
  }
  return modules;
}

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
  const BertConfig& config = bert_config(model);
  std::vector<Names> modules = modules_of(config);
  if (ModelImpl::of(model).class_name() == "BertClassifier") {
    for (Names& names : modules) {
      for (std::string& name : names) name.insert(0, config.model_type + '.');
    }
    std::ranges::move(head_modules(family_of(config)), std::back_inserter(modules));
  } else {
    modules.push_back({"pooler.dense"});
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
