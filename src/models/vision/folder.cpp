// Tells which network a Hugging Face folder holds, and joins it with its preprocessing.

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>

#include "io/text.h"
#include "models/vision/backbone.h"
#include "models/vision/families.h"
#include "models/vision/preprocessing.h"

namespace surefit::vision {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProcessorFile = "preprocessor_config.json";
constexpr double kResNetRate = 1e-4;
constexpr double kVitRate = 3e-5;

std::optional<Json> json_if_any(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(fs::symlink_status(path, error))) return std::nullopt;
  return Json::parse(read_text(path, kMaxJsonBytes), path);
}

std::string model_type(const Json& config) {
  std::string type;
  config.read("model_type", type);
  return type;
}

Backbone assembled(const Preprocessing& steps, const TorchWeights& weights, double rate,
                   const std::function<Network(const Symbol&)>& build) {
  const Input images({steps.height, steps.width, steps.read.channels}, {.name = "images"});
  const Network network = build(images);
  weights.require_all_taken();
  return {network.description, steps, Functional(images, network.features, {.name = "backbone"}),
          rate};
}

Backbone transformers_backbone(const fs::path& folder, const Json& config,
                               const ImageOptions& size) {
  const std::string type = model_type(config);
  const bool is_vit = type == "vit";
  if (!is_vit && type != "resnet") {
    config["model_type"].refuse(
        "expected resnet or vit, got {}; a model of another family must be a .keras file",
        config["model_type"].describe());
  }
  const std::optional<Json> processor = json_if_any(folder / kProcessorFile);
  Preprocessing steps = is_vit ? usual_for_vit(config) : usual_for_resnet(config);
  if (processor) steps = read_image_processor(*processor, steps);
  TorchWeights weights(folder, type + ".");
  Backbone backbone = assembled(
      at_size(steps, size), weights, is_vit ? kVitRate : kResNetRate, [&](const Symbol& images) {
        return (is_vit ? transformers_vit : transformers_resnet)(images, weights, config);
      });
  if (processor) return backbone;
  backbone.findings.push_back(
      {"preprocessing-assumed", Severity::Warning,
       fmt::format("{} has no {}, so images are prepared as for most models of its family",
                   folder.string(), kProcessorFile),
       "if this model was trained otherwise, put that file in the folder"});
  return backbone;
}

/// timm's name for an architecture with each run of digits as "#", such as "resnet#d".
std::string name_pattern(const std::string& name) {
  std::string pattern;
  for (const char letter : name) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!is_digit || !pattern.ends_with('#')) pattern += is_digit ? '#' : letter;
  }
  return pattern;
}

/// Those that differ only in what the shapes and the names of their weights show.
bool is_timm_resnet(const std::string& pattern) {
  constexpr auto kPatterns =
      std::to_array<std::string_view>({"resnet#", "resnet#c", "resnet#d", "resnet#s", "resnet#t",
                                       "wide_resnet#_#", "resnext#_#x#d", "resnext#d_#x#d"});
  return std::ranges::count(kPatterns, pattern) > 0;
}

/// 0 if this is no plain ViT.
std::int64_t heads_of_timm_vit(const std::string& pattern) {
  for (const auto& [size, heads] :
       {std::pair("tiny", 3), std::pair("small", 6), std::pair("base", 12), std::pair("large", 16),
        std::pair("huge", 16)}) {
    for (const char* family : {"vit", "deit"}) {
      if (pattern == fmt::format("{}_{}_patch#_#", family, size)) return heads;
    }
  }
  return 0;
}

/// Any other argument may change what the weights compute.
void check_timm_arguments(const Json& config) {
  constexpr auto kHarmless = std::to_array<std::string_view>(
      {"base_width", "cardinality", "channels", "depth", "drop_path_rate", "drop_rate", "embed_dim",
       "img_size", "in_chans", "layers", "mlp_ratio", "num_classes", "num_heads", "patch_size",
       "qkv_bias", "stem_width"});
  if (const auto arguments = config.find("model_args")) {
    for (const std::string& key : arguments->keys()) {
      if (std::ranges::count(kHarmless, key) == 0)
        arguments->member(key).refuse("this change to the architecture is not supported");
    }
  }
  const auto pool = config.find("global_pool");
  if (pool && pool->as<std::string>() != "avg" && pool->as<std::string>() != "token")
    pool->refuse("expected avg or token, got {}", pool->describe());
}

Backbone timm_backbone(const fs::path& folder, const Json& config, const ImageOptions& size) {
  const Json architecture = config["architecture"];
  const std::string pattern = name_pattern(architecture.as<std::string>());
  const bool is_resnet = is_timm_resnet(pattern);
  std::int64_t heads = heads_of_timm_vit(pattern);
  if (!is_resnet && heads == 0) {
    architecture.refuse(
        "expected a plain ResNet or ViT, such as resnet50, resnet50d, resnext50_32x4d or "
        "vit_small_patch16_224, got {}; a model of another family must be a .keras file",
        architecture.describe());
  }
  check_timm_arguments(config);
  config.member("model_args").read("num_heads", heads);
  // timm's early releases kept these settings at the top.
  const Preprocessing steps =
      read_pretrained_config(config.find("pretrained_cfg").value_or(config));
  TorchWeights weights(folder, "timm_model.");
  return assembled(
      at_size(steps, size), weights, is_resnet ? kResNetRate : kVitRate, [&](const Symbol& images) {
        return is_resnet ? timm_resnet(images, weights) : timm_vit(images, weights, heads);
      });
}

}  // namespace

bool is_vision_folder(const std::string& path) {
  const std::optional<Json> config = json_if_any(fs::path(path) / "config.json");
  if (!config || !config->is_object()) return false;
  const std::string type = model_type(*config);
  return type == "resnet" || type == "vit" || config->has("architecture") ||
         config->has("image_size") || config->has("num_channels");
}

Backbone backbone_of_folder(const std::string& path, const ImageOptions& size) {
  const std::optional<Json> config = json_if_any(fs::path(path) / "config.json");
  if (!config) fail("{}: expected a Hugging Face folder, but it has no config.json", path);
  return (config->find("architecture") ? timm_backbone : transformers_backbone)(path, *config,
                                                                                size);
}

}  // namespace surefit::vision
