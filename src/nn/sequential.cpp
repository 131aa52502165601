#include <algorithm>

#include "nn/inspect.h"
#include "nn/layers/input.h"
#include "nn/model.h"

namespace surefit {
namespace {

class SequentialModel : public ModelImpl {
 public:
  explicit SequentialModel(const std::string& name) : ModelImpl("Sequential", "sequential", name) {}

  /// Builds the layer at once if its input's shape is known. If that fails, it is not added.
  void add(const Layer& layer) {
    if (const auto* input = dynamic_cast<const InputLayer*>(&LayerImpl::of(layer))) {
      if (input_ || !layers_.empty()) refuse("an Input can only be the first layer");
      input_ = layer;
      declared_ = input->sample();
      if (std::ranges::count(*declared_, kAnySize) == 0) first_sample_ = declared_;
      return;
    }
    check_newcomer(layer);
    if (first_sample_) {
      output_ = output_shape(layer, layers_.empty() ? batch_of(*first_sample_) : output_);
    }
    layers_.push_back(layer);
  }

  std::vector<Layer> sublayers() const override { return layers_; }
  bool built() const override {
    return first_sample_ && std::ranges::all_of(layers_, &Layer::built);
  }
  std::optional<Shape> sample_shape() const override {
    return declared_ ? declared_ : first_sample_;
  }

  std::vector<std::string> input_names() const override { return {input_ ? input_->name() : "x"}; }
  std::vector<std::string> output_names() const override {
    return {layers_.empty() ? name() : layers_.back().name()};
  }

  std::vector<Shape> output_shapes() const override {
    std::vector<Shape> shapes;
    if (!first_sample_) return shapes;
    Shape shape = batch_of(*first_sample_);
    for (const Layer& layer : layers_) {
      shape = output_shape(layer, shape);
      shapes.emplace_back(shape.begin() + 1, shape.end());
    }
    return shapes;
  }

  std::string activation_after(const std::string& before) const override {
    std::string activation = before;
    for (const Layer& layer : layers_)
      activation = LayerImpl::of(layer).activation_after(activation);
    return activation;
  }

 private:
  static Shape batch_of(Shape sample) {
    sample.insert(sample.begin(), kAnySize);
    return sample;
  }

  Tensors forward(const Tensors& inputs, CallContext& context) override {
    if (layers_.empty()) refuse("has no layers");
    Tensors values = input_ ? LayerImpl::of(*input_)(inputs, context) : inputs;
    const Shape shape = values.at(0).shape();
    for (const Layer& layer : layers_) values = LayerImpl::of(layer)(values, context);
    if (!first_sample_ && !shape.empty()) {
      first_sample_.emplace(shape.begin() + 1, shape.end());
      output_ = values.at(0).shape();
    }
    return values;
  }

  void check_newcomer(const Layer& layer) const {
    LayerImpl& newcomer = LayerImpl::of(layer);
    if (std::ranges::count(newcomer.all_layers(), this) > 0) refuse("cannot contain itself");
    for (const Layer& other : layers_) {
      if (other.name() == layer.name() && &LayerImpl::of(other) != &newcomer) {
        refuse("two layers are named \"{}\"; give each its own name", layer.name());
      }
    }
  }

  std::optional<Layer> input_;
  std::optional<Shape> declared_;      ///< By the Input. May hold kAnySize.
  std::optional<Shape> first_sample_;  ///< The shape that the layers were built for.
  Shape output_;                       ///< The last layer's, for a batch of such samples.
  std::vector<Layer> layers_;
};

}  // namespace

Sequential::Sequential(const std::vector<Layer>& layers, const LayerOptions& options)
    : Model(std::make_shared<SequentialModel>(options.name)) {
  for (const Layer& layer : layers) add(layer);
}

void Sequential::add(const Layer& layer) {
  static_cast<SequentialModel&>(ModelImpl::of(*this)).add(layer);
}

}  // namespace surefit
