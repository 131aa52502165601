// ResNet, as transformers and timm name its weights.

#include "models/vision/families.h"
#include "surefit/conv_layers.h"
#include "surefit/functional.h"
#include "surefit/reshaping_layers.h"

namespace surefit::vision {
namespace {

/// The modules of a convolution and of the batch normalization after it.
struct Unit {
  std::string conv;
  std::string norm;
};

struct Block {
  std::string name;
  std::vector<Unit> units{};
  std::optional<Unit> shortcut{};
  std::int64_t stride = 1;
  std::size_t strided = 0;  ///< Which of `units` has the stride.
  bool pools = false;       ///< Whether the shortcut shrinks by averaging, and not by its stride.
};

class ResNetBuilder {
 public:
  ResNetBuilder(Symbol images, TorchWeights& weights) : x_(std::move(images)), weights_(&weights) {}

  void add_stem(const std::vector<Unit>& units) {
    for (const Unit& unit : units)
      x_ = activated(applied(unit, x_, &unit == units.data() ? 2 : 1), unit.norm);
    // After a ReLU, zeros never win over a pixel, just as PyTorch's padding does not.
    x_ = ZeroPadding2D(1, {.name = "stem_pool_pad"})(x_);
    x_ = MaxPooling2D(3, {.strides = 2, .name = "stem_pool"})(x_);
  }

  void add_block(const Block& block) {
    Symbol y = x_;
    for (std::size_t i = 0; i < block.units.size(); ++i) {
      y = applied(block.units[i], y, i == block.strided ? block.stride : 1);
      if (i + 1 < block.units.size()) y = activated(y, block.units[i].norm);
    }
    if (block.pools && block.stride > 1)
      x_ = AveragePooling2D(2, {.padding = "same", .name = named(block.name, "pool")})(x_);
    if (block.shortcut) x_ = applied(*block.shortcut, x_, block.pools ? 1 : block.stride);
    x_ = activated(Add({.name = named(block.name, "add")})({y, x_}), block.name);
    ++blocks_;
  }

  Network finished() const {
    return {GlobalAveragePooling2D({.name = "pool"})(x_),
            fmt::format("ResNet of {} blocks", blocks_)};
  }

 private:
  static std::string named(const std::string& module, const char* part) {
    return TorchWeights::layer_name(module + "." + part);
  }

  Symbol applied(const Unit& unit, const Symbol& x, std::int64_t stride) const {
    return weights_->batch_norm(unit.norm, weights_->conv(unit.conv, x, stride));
  }

  static Symbol activated(const Symbol& x, const std::string& module) {
    return Activation("relu", {.name = named(module, "relu")})(x);
  }

  Symbol x_;
  TorchWeights* weights_;
  int blocks_ = 0;
};

Unit transformers_unit(const std::string& module) {
  return {module + ".convolution", module + ".normalization"};
}

Block timm_block(const TorchWeights& weights, const std::string& name, std::int64_t stride) {
  const bool is_bottleneck = weights.has(name + ".conv3.weight");
  Block block{.name = name, .stride = stride, .strided = is_bottleneck ? 1U : 0U};
  for (int i = 1; i <= (is_bottleneck ? 3 : 2); ++i)
    block.units.push_back({fmt::format("{}.conv{}", name, i), fmt::format("{}.bn{}", name, i)});
  const auto part = [&](int place) { return fmt::format("{}.downsample.{}", name, place); };
  block.pools = weights.has(part(2) + ".weight");
  if (weights.has(part(1) + ".weight"))
    block.shortcut = block.pools ? Unit{part(1), part(2)} : Unit{part(0), part(1)};
  return block;
}

}  // namespace

Network transformers_resnet(const Symbol& images, TorchWeights& weights, const Json& config) {
  config.allow_only("hidden_act", R"("relu")");
  std::string kind = "bottleneck";
  bool strides_first_stage = false, strides_first_unit = false;
  config.read("layer_type", kind);
  config.read("downsample_in_first_stage", strides_first_stage);
  config.read("downsample_in_bottleneck", strides_first_unit);
  const bool is_bottleneck = kind == "bottleneck";

  ResNetBuilder builder(images, weights);
  builder.add_stem({transformers_unit("embedder.embedder")});
  const std::vector<Json> depths = config["depths"].items();
  for (std::size_t stage = 0; stage < depths.size(); ++stage) {
    for (std::int64_t place = 0; place < depths[stage].as<std::int64_t>(); ++place) {
      Block block{.name = fmt::format("encoder.stages.{}.layers.{}", stage, place),
                  .stride = place == 0 && (stage > 0 || strides_first_stage) ? 2 : 1,
                  .strided = is_bottleneck && !strides_first_unit ? 1U : 0U};
      for (int i = 0; i < (is_bottleneck ? 3 : 2); ++i)
        block.units.push_back(transformers_unit(fmt::format("{}.layer.{}", block.name, i)));
      const Unit shortcut = transformers_unit(block.name + ".shortcut");
      if (weights.has(shortcut.conv + ".weight")) block.shortcut = shortcut;
      builder.add_block(block);
    }
  }
  return builder.finished();
}

Network timm_resnet(const Symbol& images, TorchWeights& weights) {
  ResNetBuilder builder(images, weights);
  if (weights.has("conv1.0.weight")) {
    builder.add_stem({{"conv1.0", "conv1.1"}, {"conv1.3", "conv1.4"}, {"conv1.6", "bn1"}});
  } else {
    builder.add_stem({Unit{"conv1", "bn1"}});
  }
  for (int stage = 1; stage <= 4; ++stage) {
    for (int place = 0;; ++place) {
      const std::string name = fmt::format("layer{}.{}", stage, place);
      if (place > 0 && !weights.has(name + ".conv1.weight")) break;
      builder.add_block(timm_block(weights, name, place == 0 && stage > 1 ? 2 : 1));
    }
  }
  return builder.finished();
}

}  // namespace surefit::vision
