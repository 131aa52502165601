#include "own_scaling.h"

#include <algorithm>
#include <cmath>

#include "data/dataset.h"
#include "data/rescaling.h"
#include "data/standardized_arrays.h"
#include "io/input_layout.h"
#include "keras/model_ensemble.h"
#include "keras/model_samples.h"
#include "keras/model_scaling.h"
#include "nn/functional.h"
#include "nn/inspect.h"
#include "nn/loss.h"
#include "nn/objectives.h"
#include "surefit/normalization_layers.h"
#include "surefit/ops.h"

namespace surefit::cli {
namespace {

Shape batch_shape(const Dataset& data) {
  return stacked(DatasetImpl::of(data).types[0], kAnySize).shape;
}

/// Up to about 32 MiB of the samples, as one batch.
Samples some_samples(const Dataset& data) {
  constexpr std::int64_t kValues = 1 << 23;
  const Dataset part = sample_of(data, 1 + kValues / (element_count(data.input_shape()) + 1));
  return part.batch(part.size()).batches().next().value();
}

/// Places that hold no number, such as categories and words, are left as they are.
Scaling scaling_of_inputs(const Dataset& training) {
  const DatasetImpl& data = DatasetImpl::of(training);
  if (data.is_of_files() && !data.encoding->has(ColumnEncoding::Kind::Number)) {
    const bool has_images = data.encoding->has(ColumnEncoding::Kind::Image);
    fail("{}: --standardize does not apply, as no input is a column of numbers; leave it out{}",
         data.name, has_images ? ", and scale pixels with a Rescaling layer" : "");
  }
  const Encoding learnt = data.is_of_files() ? with_numbers_of(*data.reader, *data.encoding, true)
                                             : *standardized_arrays(training, nullptr).encoding();
  Scaling scaling;
  for (const InputPart& part : input_layout(learnt)) {
    const ColumnEncoding& column = learnt.columns[part.column];
    const bool is_number = part.kind == InputPart::Kind::Number;
    scaling.mean.insert(scaling.mean.end(), part.width, is_number ? column.shift : 0);
    scaling.deviation.insert(scaling.deviation.end(), part.width, is_number ? column.scale : 1);
  }
  return scaling;
}

Scaling scaling_of_labels(const Dataset& training, std::int64_t width) {
  constexpr std::int64_t kValues = 1 << 22;
  const std::int64_t each = element_count(DatasetImpl::of(training).types.at(1).shape);
  const std::vector<float> labels = labels_of(sample_of(training, 1 + kValues / (each + 1)));
  std::vector<Moments> moments(width);
  for (std::size_t i = 0; i < labels.size(); ++i) moments[i % width].add(labels[i]);
  Scaling scaling;
  for (const Moments& one : moments) {
    ColumnEncoding column;
    one.store_in(column, true);
    scaling.mean.push_back(column.shift);
    scaling.deviation.push_back(column.scale);
  }
  return scaling;
}

/// After an activation that gives nothing below 0, a shift would put small labels out of reach.
Scaling without_shift(Scaling scaling) {
  for (std::size_t i = 0; i < scaling.mean.size(); ++i)
    scaling.deviation[i] = std::hypot(std::exchange(scaling.mean[i], 0), scaling.deviation[i]);
  return scaling;
}

bool is_nearly_standard(const Scaling& scaling) {
  for (std::size_t i = 0; i < scaling.mean.size(); ++i) {
    const double deviation = scaling.deviation[i];
    if (deviation < 0.1 || deviation > 3 || std::abs(scaling.mean[i]) > 3 * deviation) return false;
  }
  return true;
}

/// Whether the user has seen to the outputs' scale.
bool ends_in_scaling(const Model& model) {
  const std::string& last = LayerImpl::of(model.layers().back()).class_name();
  return last == "Rescaling" || last == "Normalization";
}

bool brings_closer(const Model& model, const Layer& scaling, const Dataset& training) {
  constexpr std::int64_t kSamples = 32;
  const Samples some = sample_of(training, kSamples).batch(kSamples).batches().next().value();
  const Tensor outputs = cast(model(some.x), DType::Float32);
  const Loss error = MeanAbsoluteError();
  return error(some.y, scaling(outputs)).item<double>() < error(some.y, outputs).item<double>();
}

}  // namespace

Model with_standardized_inputs(const Model& model, const Dataset& training) {
  const Layer layer = input_scaling_layer(scaling_of_inputs(training), batch_shape(training));
  Report::note(
      fmt::format("Inputs: standardized inside the model, by its layer \"{}\"", layer.name()));
  Model scaled = with_scaling(model, {.inputs = layer});
  scaled.compile(model.setup());
  return scaled;
}

bool begins_with_blank_normalization(const Model& model) {
  const std::vector<Layer> layers = model.layers();
  if (layers.empty() || LayerImpl::of(layers[0]).class_name() != "Normalization") return false;
  const auto* graph = dynamic_cast<const FunctionalModel*>(&ModelImpl::of(model));
  if (graph != nullptr && &LayerImpl::of(graph->members().at(1).layer) != &LayerImpl::of(layers[0]))
    return false;
  const Description own = describe(layers[0]);
  return !std::get<bool>(own.config.at("invert")) && !layers[0].weights().empty();
}

void adapt_first_layer(const Model& model, const Dataset& training) {
  const Layer first = model.layers().at(0);
  const Normalization twin({.axis = std::get<std::vector<int>>(describe(first).config.at("axis"))});
  twin.adapt(some_samples(training).x);
  Tensors weights = twin.get_weights();
  // Dividing by Keras's epsilon would blow up any other value of a constant.
  weights[1] = where(weights[1] > 0, weights[1], 1.0);
  first.set_weights(weights);
  Report::note(fmt::format("Inputs: \"{}\" is adapted to the training samples", first.name()));
}

bool has_amounts_to_scale(const Model& model, const Dataset& data) {
  const std::string activation = output_activation(model);
  const Loss loss = output_setups(model.setup(), 1)[0].loss;
  return LossImpl::of(loss).range == LabelRange::Any && data.class_names().empty() &&
         (activation == "linear" || activation == "relu" || activation == "softplus") &&
         !ends_in_scaling(model) && !LayerImpl::of(model).class_name().starts_with("Bert");
}

Model with_scaled_labels(const Model& model, const Dataset& training, bool has_weights) {
  Shape outputs = output_shape(model, stacked(DatasetImpl::of(training).types[0], 1).shape);
  outputs[0] = kAnySize;
  Scaling scaling = scaling_of_labels(training, outputs.size() > 1 ? outputs.back() : 1);
  if (is_nearly_standard(scaling)) return model;
  if (output_activation(model) != "linear") scaling = without_shift(std::move(scaling));
  const Layer layer = label_scaling_layer(scaling, outputs);
  if (has_weights && !brings_closer(model, layer, training)) return model;
  Model scaled = with_scaling(model, {.labels = layer});
  scaled.compile(model.setup());
  Report::note(fmt::format(
      "Labels: scaled for training; the model's last layer, \"{}\", gives their own units",
      layer.name()));
  return scaled;
}

void relearn_scaling(const Model& model, const Dataset& training) {
  if (is_ensemble(ModelImpl::of(model))) return;
  const auto [inputs, labels] = scaling_layers(ModelImpl::of(model));
  const auto relearn = [](const Layer& layer, const Scaling& scaling) {
    if (set_scaling(layer, scaling)) return;
    fail("--relearn: the layer \"{}\" cannot take this data's scale; train a new model",
         layer.name());
  };
  if (inputs) relearn(*inputs, scaling_of_inputs(training));
  if (!labels) return;
  const Shape outputs = output_shape(model, stacked(DatasetImpl::of(training).types[0], 1).shape);
  const Scaling scaling = scaling_of_labels(training, outputs.size() > 1 ? outputs.back() : 1);
  const Tensors before = labels->get_weights();
  const bool shifts = !before.empty() && any(not_equal(before[0], 0)).item<bool>();
  relearn(*labels, shifts ? scaling : without_shift(scaling));
}

}  // namespace surefit::cli
