#include "keras/model_scaling.h"

#include <algorithm>
#include <cmath>

#include "io/zip.h"
#include "ir/site.h"
#include "keras/format/archive.h"
#include "nn/functional.h"
#include "nn/inspect.h"
#include "nn/sequential.h"
#include "surefit/files.h"
#include "surefit/functional.h"
#include "surefit/normalization_layers.h"

namespace surefit {
namespace {

constexpr const char* kInputScaling = "standardize_inputs";
constexpr const char* kLabelScaling = "to_label_units";

/// Normalization keeps the variance in float32, and takes no deviation below 1e-7.
bool suits_normalization(const Scaling& scaling) {
  return std::ranges::all_of(scaling.deviation, [](double d) { return d > 1e-7 && d < 1e19; });
}

Layer scaling_layer(const Scaling& scaling, const Shape& batch, bool invert, const char* name) {
  if (suits_normalization(scaling)) {
    NormalizationOptions options{.invert = invert, .name = name};
    if (batch.size() < 2) options.axis.clear();
    Normalization layer(options);
    layer.build(batch);
    set_scaling(layer, scaling);
    return layer;
  }
  std::vector<double> scale = scaling.deviation;
  std::vector<double> offset = scaling.mean;
  for (std::size_t i = 0; !invert && i < scale.size(); ++i) {
    scale[i] = 1 / scale[i];
    offset[i] *= -scale[i];
  }
  return Rescaling(scale, offset, {.name = name});
}

bool is_scaling(const Layer& layer, const char* name) {
  const LayerImpl& impl = LayerImpl::of(layer);
  return layer.name() == name &&
         (impl.class_name() == "Rescaling" ||
          (impl.class_name() == "Normalization" && !impl.own_weights().empty()));
}

bool saves_layer(const std::string& path, const char* wanted) {
  if (!is_zip(path)) return false;
  const Json layers = keras::read_archive_config(path).member("config").member("layers");
  return layers.is_list() && std::ranges::any_of(layers.items(), [&](const Json& layer) {
           std::string name;
           layer.member("config").read("name", name);
           return name == wanted;
         });
}

Tensor deviation_of(const Layer& label_scaling) {
  const Variables weights = LayerImpl::of(label_scaling).own_weights();
  if (!weights.empty()) return maximum(sqrt(weights.at(1)), 1e-7);
  const Description::Value scale = describe(label_scaling).config.at("scale");
  if (const auto* only = std::get_if<double>(&scale)) return full({}, *only);
  const auto& list = std::get<std::vector<double>>(scale);
  return Tensor::from(std::vector<float>(list.begin(), list.end()));
}

Model scaled_sequence(const SequentialModel& model, const ScalingLayers& added) {
  Sequential scaled({}, {.name = model.name()});
  if (model.input()) scaled.add(*model.input());
  if (added.inputs) scaled.add(*added.inputs);
  for (const Layer& layer : model.sublayers()) scaled.add(layer);
  if (added.labels) scaled.add(*added.labels);
  if (const auto input = model.built_for()) scaled.build(input->shape);
  return scaled;
}

/// A graph cannot be given another input, so it is nested. The labels' layer stays outside.
Model scaled_graph(const FunctionalModel& model, ScalingLayers added) {
  const LayerOptions named{.name = model.name()};
  Symbol input = model.inputs().at(0);
  Symbol output = model.outputs().at(0);
  if (added.inputs) {
    if (const std::optional<Layer> own = scaling_layers(model).labels) {
      added.labels = own;
      output = LayerCall::of(output).inputs.at(0);
    }
    const Functional inner(input, output, named);
    const Shape& batch = input.shape();
    input =
        Input(Shape(batch.begin() + 1, batch.end()), {.name = LayerCall::of(input).layer.name()});
    output = inner((*added.inputs)(input));
  }
  return Functional(input, added.labels ? (*added.labels)(output) : output, named);
}

}  // namespace

Layer input_scaling_layer(const Scaling& scaling, const Shape& batch) {
  return scaling_layer(scaling, batch, false, kInputScaling);
}

Layer label_scaling_layer(const Scaling& scaling, const Shape& batch) {
  return scaling_layer(scaling, batch, true, kLabelScaling);
}

bool set_scaling(const Layer& layer, const Scaling& scaling) {
  const Variables weights = LayerImpl::of(layer).own_weights();
  if (weights.empty() || !suits_normalization(scaling) ||
      element_count(weights[0].shape()) != std::ssize(scaling.mean)) {
    return false;
  }
  std::vector<float> variances;
  for (const double deviation : scaling.deviation)
    variances.push_back(static_cast<float>(deviation * deviation));
  const Shape shape = weights[0].shape();
  weights[0].assign(
      Tensor::from(std::vector<float>(scaling.mean.begin(), scaling.mean.end()), shape));
  weights[1].assign(Tensor::from(variances, shape));
  return true;
}

ScalingLayers scaling_layers(const ModelImpl& model) {
  const std::vector<Layer> layers = model.sublayers();
  if (layers.empty()) return {};
  const auto* graph = dynamic_cast<const FunctionalModel*>(&model);
  if (graph != nullptr && graph->outputs().size() != 1) return {};
  const Layer& last = graph != nullptr ? LayerCall::of(graph->outputs()[0]).layer : layers.back();
  const auto first = std::ranges::find_if(
      layers, [](const Layer& each) { return is_scaling(each, kInputScaling); });
  return {first == layers.end() ? std::nullopt : std::optional(*first),
          is_scaling(last, kLabelScaling) ? std::optional(last) : std::nullopt};
}

bool saves_label_scaling(const std::string& path) { return saves_layer(path, kLabelScaling); }

ScalingLayers saved_scaling_layers(const std::string& path) {
  // Any other model is not read, as it may have layers that only Keras knows.
  if (!saves_layer(path, kInputScaling) && !saves_label_scaling(path)) return {};
  const Model model = load_model(path, {.optimizer = false});
  return scaling_layers(ModelImpl::of(model));
}

Model with_scaling(const Model& model, const ScalingLayers& layers) {
  const ModelImpl& impl = ModelImpl::of(model);
  const ScalingLayers own = scaling_layers(impl);
  const ScalingLayers added{own.inputs ? std::nullopt : layers.inputs,
                            own.labels ? std::nullopt : layers.labels};
  if (!added.inputs && !added.labels) return model;
  const auto* sequence = dynamic_cast<const SequentialModel*>(&impl);
  const auto* graph = dynamic_cast<const FunctionalModel*>(&impl);
  if (sequence == nullptr && graph == nullptr) impl.refuse("cannot take layers that scale");
  const Model scaled =
      sequence != nullptr ? scaled_sequence(*sequence, added) : scaled_graph(*graph, added);
  ModelImpl::of(scaled).encoding = impl.encoding;
  ModelImpl::of(scaled).input_summary = impl.input_summary;
  return scaled;
}

Tensor with_scaled_gradient(const Tensor& outputs, const Layer& label_scaling, const Loss& loss) {
  const LayerImpl& layer = LayerImpl::of(label_scaling);
  const SiteScope site(Site::Part::Layer, layer.name(), layer.class_name());
  const Tensor deviation = deviation_of(label_scaling);
  // The loss is about `deviation * slope` for an error of one deviation.
  Tensor slope = loss.name() == "mean_absolute_error" ? ones_like(deviation) : deviation;
  const Description description = describe(loss);
  if (const auto delta = description.config.find("delta"); delta != description.config.end())
    slope = minimum(slope, std::get<double>(delta->second));
  const Tensor fixed = stop_gradient(outputs);
  return with_mask(fixed + (outputs - fixed) / deviation / slope, mask_of(outputs));
}

}  // namespace surefit
