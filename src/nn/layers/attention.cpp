#include "nn/layers/attention.h"

#include <algorithm>
#include <array>

#include "core/shape.h"
#include "core/tensor_impl.h"
#include "nn/layers/arguments.h"
#include "surefit/attention.h"
#include "surefit/ops.h"
#include "surefit/transformer_layers.h"

namespace surefit {
namespace {

/// Holds a kernel and a bias in the shapes of Keras's EinsumDense, and shows them as a Dense's.
class Projection : public LayerImpl {
 public:
  Projection(const std::string& name, const Shape& inputs, const Shape& outputs,
             const MultiHeadAttentionOptions& options)
      : LayerImpl("EinsumDense", "", name), matrix_{element_count(inputs), element_count(outputs)} {
    Shape shape = inputs;
    shape.insert(shape.end(), outputs.begin(), outputs.end());
    kernel_ = add_weight("kernel", shape, options.kernel_initializer, options.kernel_regularizer,
                         matrix_);
    if (options.use_bias) {
      bias_ = add_weight("bias", outputs, options.bias_initializer, options.bias_regularizer);
    }
    build_once({});
  }

  std::int64_t inputs() const { return matrix_[0]; }
  Tensor kernel() const { return reshape(kernel_, matrix_); }
  /// Not defined if there is none.
  Tensor bias() const { return bias_.defined() ? reshape(bias_, {matrix_[1]}) : Tensor(); }

 private:
  Tensors forward(const Tensors& /*inputs*/, CallContext& /*context*/) override {
    refuse("is a part of a MultiHeadAttention, and cannot be called alone");
  }

  Shape matrix_;
  Variable kernel_;
  Variable bias_;
};

class AttentionLayer : public LayerImpl {
 public:
  AttentionLayer(std::int64_t heads, std::int64_t key_dim, const MultiHeadAttentionOptions& options)
      : LayerImpl("MultiHeadAttention", "multi_head_attention", options.name),
        heads_(checked_size(*this, "num_heads", heads)),
        key_dim_(checked_size(*this, "key_dim", key_dim)),
        value_dim_(checked_size(*this, "value_dim", options.value_dim.value_or(key_dim))),
        options_(options),
        generator_(add_generator(options.seed)) {
    require_rate(*this, "dropout", options.dropout);
    for (const std::int64_t size : options.output_shape) checked_size(*this, "output_shape", size);
  }

  bool keeps_mask() const override { return true; }
  bool causal() const { return options_.use_causal_mask; }
  void set_causal(bool causal) { options_.use_causal_mask = causal; }

 private:
  /// In the order of the weights.
  enum Role : std::uint8_t { kQuery, kKey, kValue, kOutput };
  static constexpr std::array<const char*, 4> kRoles{"query", "key", "value", "output"};

  /// The query, the key and the value, of the inputs or of their shapes.
  template <class T>
  std::array<T, 3> by_role(const std::vector<T>& inputs) const {
    if (inputs.empty() || inputs.size() > 4) {
      refuse("expected a query, and at most a value, a key and an attention mask; got {} inputs",
             inputs.size());
    }
    const std::size_t last = inputs.size() - 1;
    return {inputs[0], inputs[std::min<std::size_t>(2, last)],
            inputs[std::min<std::size_t>(1, last)]};
  }

  void require_sequences(int role, const Shape& shape) const {
    if (shape.size() == 3 && shape[1] != 0 && shape[2] > 0) return;
    refuse("expected a {} of shape [batch, steps, features], with known features, got {}",
           kRoles[role], with_none(shape));
  }

  std::int64_t width(int role) const { return role == kValue ? value_dim_ : key_dim_; }

  void build_weights(const std::vector<Shape>& inputs) override {
    const std::array<Shape, 3> shapes = by_role(inputs);
    for (const int role : {kQuery, kKey, kValue}) require_sequences(role, shapes[role]);
    outputs_ = options_.output_shape.empty() ? Shape{shapes[kQuery][2]} : options_.output_shape;
    const auto add = [&](int role, const Shape& from, const Shape& to) {
      projections_[role] = naming_errors([&] {
        return std::make_shared<Projection>(name() + "_" + kRoles[role], from, to, options_);
      });
      const Layer layer = handle(projections_[role]);
      layer.set_trainable(trainable());
      add_sublayer(fmt::format("{}_dense", kRoles[role]), layer);
    };
    for (const int role : {kQuery, kKey, kValue})
      add(role, {shapes[role][2]}, {heads_, width(role)});
    add(kOutput, {heads_, value_dim_}, outputs_);
  }

  Tensors forward(const Tensors& inputs, CallContext& context) override {
    const std::array<Tensor, 3> given = by_role(inputs);
    check(given);
    AttentionOptions options;
    options.mask = allowed(given, inputs.size() == 4 ? inputs[3] : Tensor());
    options.causal = causal();
    if (context.training && options_.dropout > 0) {
      options.dropout = options_.dropout;
      options.random_key = generator_.next();
    }
    const Tensors heads = project(given);
    const Tensor attended =
        fill_blind(attention(heads[kQuery], heads[kKey], heads[kValue], options), heads[kValue],
                   steps_mask(given[kQuery]), options.mask);

    const std::int64_t batch = attended.dim(0);
    const std::int64_t steps = attended.dim(1);
    const Projection& output = *projections_[kOutput];
    const Tensor rows = reshape(attended, {batch * steps, heads_ * value_dim_});
    Shape shape{batch, steps};
    shape.insert(shape.end(), outputs_.begin(), outputs_.end());
    return {reshape(affine(rows, output.kernel(), output.bias()), shape)};
  }

  /// A query that is masked, or that sees no key, gets what Keras gives it: the average of all
  /// values, or zeros in a layer with dropout. Masking queries only now keeps `attention` fast.
  Tensor fill_blind(const Tensor& attended, const Tensor& values, const Tensor& real,
                    Tensor mask) const {
    Tensor sees = real.defined() ? reshape(real, {real.dim(0), real.dim(1), 1, 1}) : Tensor();
    if (options_.dropout == 0) {
      return sees.defined() ? where(sees, attended, mean(values, 1, true)) : attended;
    }
    if (mask.defined()) {
      if (causal()) {
        mask = logical_and(mask, arange(values.dim(1)) <= expand_dims(arange(attended.dim(1)), 1));
      }
      const Tensor some = transpose(any(mask, -1, true), {0, 2, 1, 3});
      sees = sees.defined() ? logical_and(sees, some) : some;
    }
    return sees.defined() ? where(sees, attended, 0.0) : attended;
  }

  void check(const std::array<Tensor, 3>& given) const {
    for (const int role : {kQuery, kKey, kValue}) {
      const Shape& shape = given[role].shape();
      require_sequences(role, shape);
      if (shape[2] != projections_[role]->inputs()) {
        refuse("built for a {} of {} features, got {}", kRoles[role], projections_[role]->inputs(),
               to_string(shape));
      }
    }
    const auto& [query, key, value] = given;
    if (query.dim(0) != key.dim(0) || key.dim(0) != value.dim(0) || key.dim(1) != value.dim(1)) {
      refuse("expected one batch, and a key for each value; got query {}, value {} and key {}",
             to_string(query.shape()), to_string(value.shape()), to_string(key.shape()));
    }
  }

  /// Each as [batch, steps, heads, width]. Roles that one tensor fills share one product.
  Tensors project(const std::array<Tensor, 3>& given) const {
    Tensors heads(given.size());
    for (int first = kQuery; first <= kValue; ++first) {
      if (heads[first].defined()) continue;
      const Tensor& x = given[first];
      std::vector<int> roles;
      Tensors kernels;
      Tensors biases;
      for (int role = first; role <= kValue; ++role) {
        if (&TensorImpl::of(given[role]) != &TensorImpl::of(x)) continue;
        roles.push_back(role);
        kernels.push_back(projections_[role]->kernel());
        biases.push_back(projections_[role]->bias());
      }
      const auto joined = [](const Tensors& parts) {
        return parts.size() == 1 || !parts[0].defined() ? parts[0] : concatenate(parts, -1);
      };
      const Tensor all =
          affine(reshape(x, {x.dim(0) * x.dim(1), x.dim(2)}), joined(kernels), joined(biases));
      std::int64_t start = 0;
      for (const int role : roles) {
        const std::int64_t stop = start + heads_ * width(role);
        heads[role] =
            reshape(slice(all, {{}, {start, stop}}), {x.dim(0), x.dim(1), heads_, width(role)});
        start = stop;
      }
    }
    return heads;
  }

  Tensor steps_mask(const Tensor& x) const {
    Tensor mask = mask_of(x);
    if (mask.defined() && mask.rank() != 2) {
      refuse("expected a mask of shape [batch, steps], got {}", to_string(mask.shape()));
    }
    return mask;
  }

  /// Where a query may attend to a key, apart from causality. Not defined if everywhere.
  Tensor allowed(const std::array<Tensor, 3>& given, const Tensor& stated) const {
    const Shape scores{given[kQuery].dim(0), heads_, given[kQuery].dim(1), given[kKey].dim(1)};
    Tensor mask;
    if (stated.defined()) {
      mask = cast(stated.rank() == 3 ? expand_dims(stated, 1) : stated, DType::Bool);
      const auto fits = [](std::int64_t size, std::int64_t full) {
        return size == full || size == 1;
      };
      if (!std::ranges::equal(mask.shape(), scores, fits)) {
        refuse("expected an attention mask of shape {} or {}, where a size may be 1; got {}",
               to_string(Shape{scores[0], scores[2], scores[3]}), to_string(scores),
               to_string(stated.shape()));
      }
    }
    for (const int role : {kKey, kValue}) {
      const Tensor real = steps_mask(given[role]);
      if (!real.defined()) continue;
      const Tensor keys = reshape(real, {scores[0], 1, 1, scores[3]});
      mask = mask.defined() ? logical_and(mask, keys) : keys;
    }
    return mask;
  }

  Config config() const override {
    const Shape& outputs = options_.output_shape;
    return {{"num_heads", heads_},
            {"key_dim", key_dim_},
            {"value_dim", value_dim_},
            {"dropout", options_.dropout},
            {"use_bias", options_.use_bias},
            {"output_shape", outputs.empty() ? Description::Value() : outputs},
            {"use_causal_mask", causal()},
            {"kernel_initializer", described(options_.kernel_initializer)},
            {"bias_initializer", described(options_.bias_initializer)},
            {"kernel_regularizer", nested_or_none(options_.kernel_regularizer)},
            {"bias_regularizer", nested_or_none(options_.bias_regularizer)},
            {"seed", or_none<std::int64_t>(options_.seed)}};
  }

  std::int64_t heads_;
  std::int64_t key_dim_;
  std::int64_t value_dim_;
  MultiHeadAttentionOptions options_;
  random::Generator generator_;
  Shape outputs_;
  std::array<std::shared_ptr<Projection>, 4> projections_;
};

}  // namespace

bool is_attention(const LayerImpl& layer) {
  return dynamic_cast<const AttentionLayer*>(&layer) != nullptr;
}

bool is_causal(const LayerImpl& attention) {
  return dynamic_cast<const AttentionLayer&>(attention).causal();
}

void set_causal(LayerImpl& attention, bool causal) {
  dynamic_cast<AttentionLayer&>(attention).set_causal(causal);
}

MultiHeadAttention::MultiHeadAttention(std::int64_t num_heads, std::int64_t key_dim,
                                       const MultiHeadAttentionOptions& options)
    : Layer(std::make_shared<AttentionLayer>(num_heads, key_dim, options)) {}

}  // namespace surefit
