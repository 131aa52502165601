// SimpleRNN, LSTM, GRU and Bidirectional.

#include "fused/recurrent.h"

#include "nn/activations.h"
#include "nn/layers/arguments.h"
#include "ops/promotion.h"
#include "surefit/ops.h"
#include "surefit/sequence_layers.h"

namespace surefit {
namespace {

struct CellKind {
  Cell cell;
  std::string_view class_name;
  std::string_view stem;
  std::int64_t gates;
  std::size_t states;
};
constexpr CellKind kSimple{Cell::Simple, "SimpleRNN", "simple_rnn", 1, 1};
constexpr CellKind kLstm{Cell::Lstm, "LSTM", "lstm", 4, 2};
constexpr CellKind kGru{Cell::Gru, "GRU", "gru", 3, 1};

Tensor reverse_steps(const Tensor& x) { return slice(x, {Slice{}, Slice{.step = -1}}); }

/// The inputs are the sequences, then all initial states or none.
class RecurrentLayer : public LayerImpl {
 public:
  RecurrentLayer(const CellKind& kind, std::int64_t units, const RecurrentOptions& options)
      : LayerImpl(std::string(kind.class_name), kind.stem, options.name),
        kind_(kind),
        units_(checked_size(*this, "units", units)),
        options_(options),
        activation_(resolve("activation", options_.activation)),
        gate_activation_(resolve("recurrent_activation", options_.recurrent_activation)) {
    require_rate(*this, "dropout", options.dropout);
    require_rate(*this, "recurrent_dropout", options.recurrent_dropout);
    if (kind.cell == Cell::Simple && gate_activation_ != CellActivation::Sigmoid) {
      refuse("has no gates, so recurrent_activation does not apply");
    }
    if (kind.cell != Cell::Lstm && !options.unit_forget_bias) {
      refuse("has no forget gate, so unit_forget_bias does not apply");
    }
    if (options.dropout > 0 || options.recurrent_dropout > 0) {
      generator_ = add_generator(options.seed);
    }
    set_activity_regularizer(options.activity_regularizer);
  }

  std::string weights_attribute() const override { return "cell"; }

  const RecurrentOptions& options() const { return options_; }
  std::int64_t units() const { return units_; }
  std::size_t state_count() const { return kind_.states; }
  void set_zero_output_for_mask(bool zeros) { options_.zero_output_for_mask = zeros; }

  /// A layer like this one, with weights of its own, whose name starts with `prefix`.
  Layer copy(const std::string& prefix, bool go_backwards) const {
    RecurrentOptions options = options_;
    options.name = name().starts_with(prefix) ? name() : prefix + name();
    options.go_backwards = go_backwards;
    Layer layer = handle(std::make_shared<RecurrentLayer>(kind_, units_, options));
    layer.set_trainable(trainable());
    return layer;
  }

 private:
  /// Also rewrites `name` as Keras spells it.
  CellActivation resolve(std::string_view role, std::string& name) const {
    name = find_activation(name).name;
    if (const auto activation = cell_activation(name)) return *activation;
    refuse(
        "unsupported {} \"{}\": expected one of linear, tanh, sigmoid, hard_sigmoid, relu, elu, "
        "selu, softsign",
        role, name);
  }

  void build_weights(const std::vector<Shape>& inputs) override {
    require_sequences(inputs.at(0));
    const std::int64_t width = kind_.gates * units_;
    kernel_ = add_weight("kernel", {inputs[0][2], width}, options_.kernel_initializer,
                         options_.kernel_regularizer);
    recurrent_kernel_ = add_weight("recurrent_kernel", {units_, width},
                                   options_.recurrent_initializer, options_.recurrent_regularizer);
    if (!options_.use_bias) return;
    const Initializer& initial = options_.bias_initializer;
    bias_ = add_weight("bias", kind_.cell == Cell::Gru ? Shape{2, width} : Shape{width}, initial,
                       options_.bias_regularizer);
    if (kind_.cell == Cell::Lstm && options_.unit_forget_bias) {
      bias_.assign(concatenate({initial({units_}), ones({units_}), initial({2 * units_})}));
    }
  }

  Tensors forward(const Tensors& inputs, CallContext& context) override {
    check(inputs);
    const Tensor mask = mask_of(inputs[0]);
    Tensor x = as_float32(inputs[0]);
    Recurrence recurrence{.cell = kind_.cell,
                          .activation = activation_,
                          .gate_activation = gate_activation_,
                          .kernel = recurrent_kernel_,
                          .mask = mask,
                          .zeros_where_masked = options_.zero_output_for_mask};
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      recurrence.states.push_back(as_float32(inputs[i]));
    }
    if (options_.go_backwards) {
      x = reverse_steps(x);
      if (mask.defined()) recurrence.mask = reverse_steps(mask);
    }
    if (context.training && generator_) {
      if (options_.dropout > 0) {
        x = x * dropout_factors(*generator_, {x.dim(0), 1, x.dim(2)}, options_.dropout);
      }
      if (options_.recurrent_dropout > 0) {
        recurrence.dropout =
            dropout_factors(*generator_, {x.dim(0), units_}, options_.recurrent_dropout);
      }
    }
    project(x, recurrence);

    const RecurrenceResult result = run_recurrence(recurrence);
    // As in Keras, the mask stays in the input's order even when the sequence does not.
    Tensors outputs{options_.return_sequences ? with_mask(result.sequence, mask) : result.last};
    if (options_.return_state) {
      outputs.insert(outputs.end(), result.states.begin(), result.states.end());
    }
    return outputs;
  }

  /// One tall product serves all steps.
  void project(const Tensor& x, Recurrence& recurrence) const {
    const std::int64_t width = kind_.gates * units_;
    Tensor rows = as_float32(affine(reshape(x, {x.dim(0) * x.dim(1), x.dim(2)}), kernel_, {}));
    if (bias_.defined() && kind_.cell == Cell::Gru) {
      const Tensors halves = split(reshape(bias_, {2 * width}), 2);
      rows = rows + halves[0];
      recurrence.bias = halves[1];
    } else if (bias_.defined()) {
      recurrence.bias = bias_;
    }
    recurrence.projected = reshape(rows, {x.dim(0), x.dim(1), width});
  }

  void require_sequences(const Shape& input) const {
    if (input.size() == 3 && input[1] != 0 && input[2] != 0) return;
    refuse("expected input of shape [batch, steps, features], got {}{}", to_string(input),
           input.size() == 2 ? "; a recurrent layer before it needs return_sequences, ids need an "
                               "Embedding, and plain series a last axis of size 1"
                             : "");
  }

  void check(const Tensors& inputs) const {
    const Tensor& x = inputs[0];
    require_sequences(x.shape());
    if (x.dim(2) != kernel_.shape()[0]) {
      refuse("built for {} features, got {}", kernel_.shape()[0], to_string(x.shape()));
    }
    if (const Tensor mask = mask_of(x); mask.defined() && mask.rank() != 2) {
      refuse("expected a mask [batch, steps], got {}", to_string(mask.shape()));
    }
    if (inputs.size() > 1 && inputs.size() != 1 + kind_.states) {
      refuse("expected {}, got {}",
             kind_.states == 1 ? "one initial state" : "two initial states, h and c",
             inputs.size() - 1);
    }
    const Shape state{x.dim(0), units_};
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      if (inputs[i].shape() != state) {
        refuse("an initial state must be [batch, units], here {}; got {}", to_string(state),
               to_string(inputs[i].shape()));
      }
    }
  }

  Config config() const override {
    Config config{{"units", units_},
                  {"return_sequences", options_.return_sequences},
                  {"return_state", options_.return_state},
                  {"go_backwards", options_.go_backwards},
                  {"zero_output_for_mask", options_.zero_output_for_mask},
                  {"dropout", options_.dropout},
                  {"recurrent_dropout", options_.recurrent_dropout},
                  {"activation", options_.activation},
                  {"use_bias", options_.use_bias},
                  {"kernel_initializer", described(options_.kernel_initializer)},
                  {"recurrent_initializer", described(options_.recurrent_initializer)},
                  {"bias_initializer", described(options_.bias_initializer)},
                  {"kernel_regularizer", nested_or_none(options_.kernel_regularizer)},
                  {"recurrent_regularizer", nested_or_none(options_.recurrent_regularizer)},
                  {"bias_regularizer", nested_or_none(options_.bias_regularizer)},
                  {"seed", or_none<std::int64_t>(options_.seed)}};
    if (kind_.cell != Cell::Simple) config["recurrent_activation"] = options_.recurrent_activation;
    if (kind_.cell == Cell::Lstm) config["unit_forget_bias"] = options_.unit_forget_bias;
    if (kind_.cell == Cell::Gru) config["reset_after"] = true;
    return config;
  }

  CellKind kind_;
  std::int64_t units_;
  RecurrentOptions options_;
  CellActivation activation_;
  CellActivation gate_activation_;
  std::optional<random::Generator> generator_;
  Variable kernel_;
  Variable recurrent_kernel_;
  Variable bias_;
};

class BidirectionalLayer : public LayerImpl {
 public:
  BidirectionalLayer(const Layer& layer, const BidirectionalOptions& options)
      : LayerImpl("Bidirectional", "bidirectional", options.name), mode_(options.merge_mode) {
    const RecurrentLayer& model = recurrent(layer);
    const Layer forward = model.copy("forward_", model.options().go_backwards);
    const Layer backward =
        options.backward_layer ? *options.backward_layer : model.copy("backward_", true);
    add_sublayer("forward_layer", forward);
    add_sublayer("backward_layer", backward);
    forward_ = &recurrent(forward);
    backward_ = &recurrent(backward);

    const RecurrentOptions& first = forward_->options();
    const RecurrentOptions& second = backward_->options();
    if (first.go_backwards == second.go_backwards) {
      refuse("its layers must go opposite ways, but both have go_backwards {}", first.go_backwards);
    }
    if (first.return_sequences != second.return_sequences ||
        first.return_state != second.return_state) {
      refuse("its layers must agree on return_sequences and return_state");
    }
    if (mode_ && mode_ != "concat") {
      if (mode_ != "sum" && mode_ != "mul" && mode_ != "ave") {
        refuse("merge_mode must be concat, sum, mul, ave or none at all, got \"{}\"", *mode_);
      }
      if (forward_->units() != backward_->units()) {
        refuse("merge_mode \"{}\" needs layers of one size, got {} and {} units", *mode_,
               forward_->units(), backward_->units());
      }
    }
    forward_->set_zero_output_for_mask(first.return_sequences);
    backward_->set_zero_output_for_mask(first.return_sequences);
  }

 private:
  RecurrentLayer& recurrent(const Layer& layer) const {
    auto* found = dynamic_cast<RecurrentLayer*>(&of(layer));
    if (found == nullptr)
      refuse("expected a SimpleRNN, LSTM or GRU, got {}", of(layer).class_name());
    return *found;
  }

  void build_weights(const std::vector<Shape>& inputs) override {
    forward_->build_once({inputs.at(0)});
    backward_->build_once({inputs.at(0)});
  }

  Tensors forward(const Tensors& inputs, CallContext& context) override {
    const std::size_t states = forward_->state_count() + backward_->state_count();
    if (inputs.size() > 1 && inputs.size() != 1 + states) {
      refuse("expected {} initial states, the forward layer's first; got {}", states,
             inputs.size() - 1);
    }
    Tensors first{inputs[0]};
    Tensors second{inputs[0]};
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      (i <= forward_->state_count() ? first : second).push_back(inputs[i]);
    }
    first = (*forward_)(first, context);
    second = (*backward_)(second, context);

    const bool sequences = forward_->options().return_sequences;
    Tensors outputs = merge(first[0], sequences ? reverse_steps(second[0]) : second[0]);
    if (sequences) {
      for (Tensor& output : outputs) output = with_mask(output, mask_of(inputs[0]));
    }
    outputs.insert(outputs.end(), first.begin() + 1, first.end());
    outputs.insert(outputs.end(), second.begin() + 1, second.end());
    return outputs;
  }

  Tensors merge(const Tensor& a, const Tensor& b) const {
    if (mode_ == "concat") return {concatenate({a, b}, -1)};
    if (mode_ == "sum") return {a + b};
    if (mode_ == "mul") return {a * b};
    if (mode_ == "ave") return {(a + b) * 0.5};
    return {a, b};
  }

  Config config() const override {
    return {{"merge_mode", or_none<std::string>(mode_)},
            {"layer", nested(forward_->describe())},
            {"backward_layer", nested(backward_->describe())}};
  }

  std::optional<std::string> mode_;
  // The list of sublayers owns both.
  RecurrentLayer* forward_ = nullptr;
  RecurrentLayer* backward_ = nullptr;
};

}  // namespace

SimpleRNN::SimpleRNN(std::int64_t units, const RecurrentOptions& options)
    : Layer(std::make_shared<RecurrentLayer>(kSimple, units, options)) {}

LSTM::LSTM(std::int64_t units, const RecurrentOptions& options)
    : Layer(std::make_shared<RecurrentLayer>(kLstm, units, options)) {}

GRU::GRU(std::int64_t units, const RecurrentOptions& options)
    : Layer(std::make_shared<RecurrentLayer>(kGru, units, options)) {}

Bidirectional::Bidirectional(const Layer& layer, const BidirectionalOptions& options)
    : Layer(std::make_shared<BidirectionalLayer>(layer, options)) {}

}  // namespace surefit
