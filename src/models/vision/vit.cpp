// The vision transformer, as transformers and timm name its weights.

#include <cmath>

#include "models/vision/families.h"
#include "nn/layers/operation.h"
#include "surefit/augmentation_layers.h"
#include "surefit/conv_layers.h"
#include "surefit/functional.h"
#include "surefit/reshaping_layers.h"
#include "surefit/sequence_layers.h"
#include "surefit/transformer_layers.h"

namespace surefit::vision {
namespace {

/// The names of one library's modules. Those of a block follow `blocks` and its number.
struct VitNames {
  std::string patches, class_token, positions, blocks;
  std::string first_norm;
  std::vector<std::string> projections;  ///< Of the query, the key and the value, or one for all.
  std::string attention_output, second_norm, widening, narrowing;
};

struct VitSettings {
  std::int64_t depth;
  std::int64_t heads;
  double epsilon;
  std::string activation = "gelu";
};

/// [1 + patches, width], for a grid of `rows` by `columns` patches.
Tensor position_table(TorchWeights& weights, const VitNames& names, std::int64_t rows,
                      std::int64_t columns, std::int64_t width) {
  const std::int64_t places = weights.shape(names.positions, 3)[1];
  const Tensor stored = weights.take(names.positions, {1, places, width});
  Tensor grid = slice(stored, {{}, {1}});
  const std::int64_t side = std::llround(std::sqrt(static_cast<double>(places - 1)));
  if (side > 0 && side * side == places - 1) {
    const Resizing resizing(rows, columns, {.interpolation = "bicubic", .antialias = true});
    grid = resizing(reshape(grid, {1, side, side, width}));
  } else if (rows * columns != places - 1) {
    fail("{}: {} is for {} patches, which are no square, so it cannot be fitted to {} by {}",
         weights.path(), names.positions, places - 1, rows, columns);
  }
  // No stock layer holds a class token. Its place is padded with zeros, and gets it from this
  // table.
  const Tensor first = slice(stored, {{}, {0, 1}}) + weights.take(names.class_token, {1, 1, width});
  return concatenate({reshape(first, {1, width}), reshape(grid, {rows * columns, width})});
}

Symbol embedded(const Symbol& images, TorchWeights& weights, const VitNames& names) {
  const std::int64_t patch = weights.shape(names.patches + ".weight", 4)[2];
  if (images.shape()[1] % patch != 0 || images.shape()[2] % patch != 0) {
    fail(
        "this ViT cuts images into patches of {0}x{0}, so their sides must be multiples of {0}, "
        "got {1}x{2}",
        patch, images.shape()[1], images.shape()[2]);
  }
  const Symbol grid = weights.conv(names.patches, images, patch, 0);
  const std::int64_t rows = grid.shape()[1], columns = grid.shape()[2], width = grid.shape()[3];
  const Tensor table = position_table(weights, names, rows, columns, width);
  const Symbol patches = Reshape({rows * columns, width}, {.name = "patches"})(grid);
  const Symbol tokens = ZeroPadding1D(Margins(1, 0), {.name = "class_token"})(patches);

  const Symbol blank = apply_operation(
      "ZerosLike", {get_item(tokens, {Ellipsis(), std::int64_t{0}})}, {.dtype = DType::Float32});
  const Embedding positions(table.dim(0), width, {.name = "positions"});
  const Symbol places = positions(blank + arange(table.dim(0)));
  positions.set_weights({table});
  return Add({.name = "embeddings"})({tokens, places});
}

Symbol attended(const Symbol& x, TorchWeights& weights, const VitNames& names,
                const std::string& block, std::int64_t heads) {
  const std::int64_t width = x.shape().back();
  if (heads < 1 || width % heads != 0)
    fail("{}: a width of {} cannot be divided among {} heads", weights.path(), width, heads);
  const std::int64_t each = width / heads, fused = 3 / std::ssize(names.projections);
  Tensors values;
  for (const std::string& projection : names.projections) {
    const std::string module = block + projection;
    const Tensors kernels = split(weights.take(module + ".weight", {fused * width, width}), fused);
    const Tensors biases = split(weights.bias(module, fused * width), fused);
    for (std::int64_t i = 0; i < fused; ++i) {
      values.push_back(reshape(transpose(kernels[i]), {width, heads, each}));
      values.push_back(reshape(biases[i], {heads, each}));
    }
  }
  const std::string output = block + names.attention_output;
  values.push_back(
      reshape(transpose(weights.take(output + ".weight", {width, width})), {heads, each, width}));
  values.push_back(weights.take(output + ".bias", {width}));
  const MultiHeadAttention layer(heads, each,
                                 {.name = TorchWeights::layer_name(block + "attention")});
  Symbol y = layer(x);
  layer.set_weights(values);
  return y;
}

/// The tokens after the last block.
Symbol encoded(const Symbol& images, TorchWeights& weights, const VitNames& names,
               const VitSettings& settings) {
  Symbol x = embedded(images, weights, names);
  for (std::int64_t number = 0; number < settings.depth; ++number) {
    const std::string block = fmt::format("{}.{}.", names.blocks, number);
    const auto add = [&](const char* name, const Symbol& y) {
      x = Add({.name = TorchWeights::layer_name(block + name)})({x, y});
    };
    Symbol y = weights.layer_norm(block + names.first_norm, x, settings.epsilon);
    add("add_attention", attended(y, weights, names, block, settings.heads));
    y = weights.layer_norm(block + names.second_norm, x, settings.epsilon);
    y = weights.linear(block + names.widening, y, settings.activation);
    add("add_mlp", weights.linear(block + names.narrowing, y));
  }
  return x;
}

Symbol first_token(const Symbol& tokens) { return get_item(tokens, {Slice(), std::int64_t{0}}); }

Network vit_network(const Symbol& features, const VitSettings& settings) {
  return {features,
          fmt::format("ViT of {} layers, {} wide", settings.depth, features.shape().back())};
}

}  // namespace

Network transformers_vit(const Symbol& images, TorchWeights& weights, const Json& config) {
  const VitNames names{.patches = "embeddings.patch_embeddings.projection",
                       .class_token = "embeddings.cls_token",
                       .positions = "embeddings.position_embeddings",
                       .blocks = "encoder.layer",
                       .first_norm = "layernorm_before",
                       .projections = {"attention.attention.query", "attention.attention.key",
                                       "attention.attention.value"},
                       .attention_output = "attention.output.dense",
                       .second_norm = "layernorm_after",
                       .widening = "intermediate.dense",
                       .narrowing = "output.dense"};
  VitSettings settings{.depth = 12, .heads = 12, .epsilon = 1e-12};
  config.read("num_hidden_layers", settings.depth);
  config.read("num_attention_heads", settings.heads);
  config.read("layer_norm_eps", settings.epsilon);
  config.read("hidden_act", settings.activation);
  if (settings.activation != "gelu" && settings.activation != "relu" &&
      settings.activation != "silu") {
    config["hidden_act"].refuse("expected gelu, relu or silu, got {}",
                                config["hidden_act"].describe());
  }
  const Symbol token = first_token(encoded(images, weights, names, settings));
  return vit_network(weights.layer_norm("layernorm", token, settings.epsilon), settings);
}

Network timm_vit(const Symbol& images, TorchWeights& weights, std::int64_t heads) {
  const VitNames names{.patches = "patch_embed.proj",
                       .class_token = "cls_token",
                       .positions = "pos_embed",
                       .blocks = "blocks",
                       .first_norm = "norm1",
                       .projections = {"attn.qkv"},
                       .attention_output = "attn.proj",
                       .second_norm = "norm2",
                       .widening = "mlp.fc1",
                       .narrowing = "mlp.fc2"};
  VitSettings settings{.depth = 1, .heads = heads, .epsilon = 1e-6};
  while (weights.has(fmt::format("blocks.{}.norm1.weight", settings.depth))) ++settings.depth;
  const Symbol tokens = encoded(images, weights, names, settings);
  if (!weights.has("fc_norm.weight"))
    return vit_network(weights.layer_norm("norm", first_token(tokens), settings.epsilon), settings);
  const Symbol pooled = GlobalAveragePooling1D({.name = "pool"})(slice(tokens, {{}, {1}}));
  return vit_network(weights.layer_norm("fc_norm", pooled, settings.epsilon), settings);
}

}  // namespace surefit::vision
