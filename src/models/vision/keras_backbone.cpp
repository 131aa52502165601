// A Keras model as a backbone: what its inputs need, and where its head begins.

#include <algorithm>
#include <array>

#include "io/encoding.h"
#include "io/input_summary.h"
#include "models/vision/backbone.h"
#include "models/vision/preprocessing.h"
#include "nn/functional.h"
#include "nn/inspect.h"
#include "nn/layers/operation.h"

namespace surefit::vision {
namespace {

/// For a model that takes images of any size.
constexpr std::int64_t kOpenSide = 224;

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

/// Whether the model scales its input before a layer learns from it. Nothing if no layer learns.
std::optional<bool> scales_its_input(const ModelImpl& model) {
  for (const ModelImpl::Listed& row : model.listing()) {
    LayerImpl& layer = LayerImpl::of(row.layer);
    const std::string& kind = layer.class_name();
    if (const auto* inner = dynamic_cast<const ModelImpl*>(&layer)) {
      if (const std::optional<bool> answer = scales_its_input(*inner)) return answer;
    } else if (is_among(kind, {"Rescaling", "Normalization"}) ||
               (dynamic_cast<const Operation*>(&layer) != nullptr &&
                is_among(kind, {"Add", "Subtract", "Multiply", "Divide", "TrueDivide"}))) {
      return true;
    } else if (!layer.weights().empty()) {
      return false;
    }
  }
  return std::nullopt;
}

void scale_as_caffe(Preprocessing& steps) {
  steps.to_bgr = true;
  steps.mean = {103.939, 116.779, 123.68};
  steps.deviation = {1, 1, 1};
}

void scale_to_unit(Preprocessing& steps) {
  steps.mean = {0};
  steps.deviation = {255};
}

/// A family of `keras.applications`. It is told by the name of one of its layers, which outlasts
/// the model's own name when a script wraps or cuts the model.
struct Family {
  std::string_view name;
  std::string_view layer;         ///< The end of the layer's name.
  void (*scale)(Preprocessing&);  ///< As its `preprocess_input`, or the layers that it may lack.
};

// An earlier row wins, as some families also have the layers of later ones.
constexpr auto kFamilies = std::to_array<Family>({
    {"ConvNeXt", "_stage_0_block_0_pointwise_conv_1", scale_as_imagenet},
    {"DenseNet", "conv2_block1_concat", scale_as_imagenet},
    {"EfficientNet", "block1a_project_bn", scale_symmetrically},
    {"Inception-ResNet", "block35_1_conv", scale_symmetrically},
    {"Inception", "mixed0", scale_symmetrically},
    {"MobileNet", "conv_dw_1_bn", scale_symmetrically},
    {"MobileNet", "expanded_conv_project", scale_symmetrically},
    {"NASNet", "reduction_concat_stem_1", scale_symmetrically},
    {"ResNetV2", "conv2_block1_preact_bn", scale_symmetrically},
    {"ResNet", "conv2_block1_add", scale_as_caffe},
    {"Xception", "block2_sepconv1_bn", scale_symmetrically},
    {"VGG", "block3_conv3", scale_as_caffe},
});

const Family* family_of(const Model& model) {
  const std::vector<LayerImpl*> layers = LayerImpl::of(model).all_layers();
  const auto family = std::ranges::find_if(kFamilies, [&](const Family& row) {
    return std::ranges::any_of(
        layers, [&](const LayerImpl* layer) { return layer->name().ends_with(row.layer); });
  });
  return family == kFamilies.end() ? nullptr : &*family;
}

/// By the inputs that the model was trained on, if its file says. Returns whether it does.
bool scale_as_trained(const ModelImpl& model, Preprocessing& steps) {
  if (!model.input_summary || model.input_summary->inputs.empty()) return false;
  const ArrayScale& seen = model.input_summary->inputs[0];
  if (seen.channels.empty() || seen.channels[0].magnitude == 0 || seen.negative > 0) return false;
  if (seen.channels[0].magnitude <= 1) scale_to_unit(steps);
  return true;
}

/// Returns whether the scaling is known, and not only assumed.
bool find_scaling(const Model& model, Preprocessing& steps) {
  const ModelImpl& impl = ModelImpl::of(model);
  if (impl.encoding && impl.encoding->has(ColumnEncoding::Kind::Image)) {
    steps.rules = impl.encoding->pixels;
    return true;
  }
  if (scales_its_input(impl).value_or(true) || scale_as_trained(impl, steps)) return true;
  const Family* family = steps.read.channels == 3 ? family_of(model) : nullptr;
  (family != nullptr ? family->scale : scale_to_unit)(steps);
  return family != nullptr;
}

Preprocessing unscaled(const Model& model, const ImageOptions& size) {
  const Shape taken = sample_shape(model).value();
  const auto side = [](std::int64_t fixed, std::int64_t given) {
    if (fixed != kAnySize) return fixed;
    return given != 0 ? given : kOpenSide;
  };
  const ImageShape shape{side(taken[0], size.height), side(taken[1], size.width), taken[2]};
  if (size.height != 0 && (size.height != shape.height || size.width != shape.width)) {
    fail(
        "the model's Input takes images of {}x{}, so they cannot be read at {}x{}; leave out "
        "--image-size",
        shape.height, shape.width, size.height, size.width);
  }
  return {shape};
}

/// The model's graph for samples of this shape. A Sequential's is made here.
Functional graph_of_model(const Layer& model, const Shape& sample) {
  const LayerImpl& impl = LayerImpl::of(model);
  if (const auto* graph = dynamic_cast<const FunctionalModel*>(&impl))
    return {graph->inputs(), graph->outputs(), {.name = impl.name()}};
  const Input input(sample, {.name = impl.name() + "_input"});
  Symbol x = input;
  for (const Layer& layer : impl.sublayers()) x = layer(x);
  return {input, x, {.name = impl.name()}};
}

bool gives_scores(const LayerImpl& layer) {
  return is_among(layer.activation_after("linear"),
                  {"linear", "softmax", "log_softmax", "sigmoid"});
}

/// A Dense, or a convolution of a single pixel, that gives scores or probabilities.
bool is_classifier(const LayerCall& call) {
  const Shape& input = call.inputs[0].shape();
  const std::string& kind = call.impl().class_name();
  const bool sees_all = (kind == "Dense" && input.size() == 2) ||
                        (kind == "Conv2D" && input[1] == 1 && input[2] == 1);
  return sees_all && gives_scores(call.impl());
}

/// What the head that gives `output` reads. Nothing if `output` does not come from a head.
std::optional<Symbol> before_head(const Symbol& output) {
  const LayerCall& call = LayerCall::of(output);
  if (call.inputs.size() != 1 || call.outputs.size() != 1) return std::nullopt;
  const Symbol& input = call.inputs[0];
  const std::string& kind = call.impl().class_name();
  if (is_among(kind, {"Functional", "Sequential"})) {
    const Functional inner =
        graph_of_model(call.layer, {input.shape().begin() + 1, input.shape().end()});
    const std::optional<Symbol> cut = before_head(inner.outputs()[0]);
    if (!cut) return std::nullopt;
    if (LayerCall::of(*cut).inputs.empty()) return input;
    return Functional(inner.inputs()[0], *cut, {.name = inner.name()})(input);
  }
  if (is_classifier(call)) {
    const LayerCall& before = LayerCall::of(input);
    return before.impl().class_name() == "Dropout" ? before.inputs[0] : input;
  }
  const bool only_finishes =
      is_among(kind, {"Flatten", "Reshape", "Softmax", "Normalization", "Rescaling"}) ||
      (kind == "Activation" && gives_scores(call.impl()));
  return only_finishes ? before_head(input) : std::nullopt;
}

}  // namespace

Backbone backbone_of_model(const Model& model, const ImageOptions& size) {
  Preprocessing steps = unscaled(model, size);
  const bool is_known = find_scaling(model, steps);
  const Functional whole = graph_of_model(model, sample_shape(model).value());
  const std::optional<Symbol> cut = before_head(whole.outputs()[0]);
  const Family* family = family_of(model);
  Backbone backbone{
      fmt::format("{}{}", family != nullptr ? family->name : "the model",
                  cut ? " without its head" : ""),
      steps, Functional(whole.inputs()[0], cut.value_or(whole.outputs()[0]), {.name = "backbone"})};
  if (is_known) return backbone;
  backbone.findings.push_back(
      {"preprocessing-assumed", Severity::Warning,
       "the model does not say how its inputs were scaled, so it is given pixels from 0 to 1",
       "if it was trained on another range, begin it in Keras with a Rescaling layer that turns "
       "pixels from 0 to 255 into that range"});
  return backbone;
}

bool is_untrained(const Model& model) {
  std::int64_t vectors = 0;
  for (const Variable& weight : model.weights()) {
    if (weight.shape().size() != 1 || weight.shape()[0] < 2) continue;
    const std::vector<float> values = weight.value().to_vector<float>();
    if (std::ranges::count(values, values[0]) != std::ssize(values)) return false;
    ++vectors;
  }
  return vectors > 0;
}

}  // namespace surefit::vision
