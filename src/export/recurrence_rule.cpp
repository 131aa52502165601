// Recurrent layers as ONNX's LSTM, GRU and RNN.
//
// Those know only the length of each sequence, whereas a mask may hide any steps, which then keep
// the state. So each sequence's real steps are moved to its front, and every step afterwards looks
// up the state after the last real one.

#include "export/rules.h"
#include "fused/recurrent_kernels.h"
#include "fused/recurrent_scans.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit::exporting {
namespace {

using std::int64_t;

/// Null for one that not every runtime has inside a cell.
const char* activation_name(CellActivation activation) {
  switch (activation) {
    case CellActivation::Tanh: return "Tanh";
    case CellActivation::Sigmoid: return "Sigmoid";
    case CellActivation::Relu: return "Relu";
    default: return nullptr;
  }
}

class RecurrenceWriter {
 public:
  RecurrenceWriter(Translator& t, Step& step)
      : t_(t), onnx_(t.onnx), step_(step), size_(step.attrs<RecurrenceSize>()) {}

  bool fits() const {
    using namespace recurrence;
    return activation_name(size_.activation) != nullptr &&
           activation_name(size_.gate_activation) != nullptr &&
           step_.in[kKernel]->constant.defined() && step_.in[kBias]->constant.defined() &&
           step_.in[kDropout]->fill() == 1 && step_.out[kEntering]->readers == 0 &&
           step_.out[kSaved]->readers == 0;
  }

  void write() {
    using namespace recurrence;
    find_projection();
    const bool is_masked = step_.in[kMask]->fill() != 1;
    if (is_masked) move_real_steps_to_the_front();
    const Names outputs = add_operator();
    Name sequence = swap_first(onnx_.add("Squeeze", {outputs[0], onnx_.list({1})}));
    if (is_masked) {
      const Name first = onnx_.add("Unsqueeze", {t_.plain(step_.in[kFirstH]), onnx_.list({1})});
      sequence = rows_at(onnx_.add("Concat", {first, sequence}, {{"axis", int64_t{1}}}), so_far_);
    }
    step_.out[kSequence]->plain = sequence;
    step_.out[kLastH]->plain = last_state(outputs[1], step_.in[kFirstH]);
    step_.out[kLastC]->plain = size_.cell == Cell::Lstm ? last_state(outputs[2], step_.in[kFirstC])
                                                        : t_.plain(step_.in[kFirstC]);
  }

 private:
  /// The operators multiply the inputs themselves, so that matmul is taken back if there is one.
  void find_projection() {
    Operand* projected = step_.in[recurrence::kProjected];
    const int64_t width = size_.gates() * size_.units;
    input_bias_ = zeros({width});
    Operand* product = projected;
    if (const Tensor bias = product->is(kAdd) ? product->inputs[1]->constant : Tensor();
        bias.defined() && bias.shape() == Shape{width} &&
        product->inputs[0]->shape == product->shape) {
      input_bias_ = bias;
      projected = product = product->inputs[0];
    }
    product = before_reshapes(product);
    if (product->is(kMatmul) && product->rank() == 2 && product->inputs[1]->constant.defined() &&
        fixed(product->shape[1]) == width) {
      Operand* x = before_reshapes(product->inputs[0]);
      input_kernel_ = product->inputs[1]->constant;
      inputs_ =
          t_.reshaped(t_.plain(x), x->shape,
                      {projected->shape[0], projected->shape[1], product->inputs[0]->shape[1]});
    } else {
      input_kernel_ = one_hot(arange(width), width);
      inputs_ = t_.plain(projected);
    }
  }

  void move_real_steps_to_the_front() {
    Operand* mask = step_.in[recurrence::kMask];
    const Name real = onnx_.cast(t_.plain(mask), DType::Int64);
    // Of equal values, TopK gives the earlier first.
    inputs_ = rows_at(inputs_, onnx_.add("TopK", {real, t_.size(mask->shape[1])}, {}, 2)[1]);
    so_far_ = onnx_.add("CumSum", {real, onnx_.scalar(1, DType::Int64)});
    lengths_ = onnx_.add("ReduceSum", {real, onnx_.list({1})});
  }

  Names add_operator() {
    using namespace recurrence;
    const std::string gate = activation_name(size_.gate_activation);
    const std::string activation = activation_name(size_.activation);
    const Tensor biases =
        concatenate({in_onnx_order(input_bias_), in_onnx_order(step_.in[kBias]->constant)}, 0);
    Names inputs{swap_first(inputs_),
                 weights(transpose(in_onnx_order(input_kernel_))),
                 weights(transpose(in_onnx_order(step_.in[kKernel]->constant))),
                 weights(biases),
                 lengths(),
                 first_state(step_.in[kFirstH])};
    OnnxAttributes attributes{{"hidden_size", size_.units}};
    if (size_.cell == Cell::Lstm) {
      inputs.push_back(first_state(step_.in[kFirstC]));
      attributes["activations"] = Names{gate, activation, activation};
      return onnx_.add("LSTM", inputs, attributes, 3);
    }
    if (size_.cell == Cell::Simple) {
      attributes["activations"] = Names{activation};
      return onnx_.add("RNN", inputs, attributes, 2);
    }
    attributes["activations"] = Names{gate, activation};
    attributes["linear_before_reset"] = int64_t{1};
    return onnx_.add("GRU", inputs, attributes, 2);
  }

  /// Along the last axis, an LSTM's gates go from i, f, c, o to i, o, f, c.
  Tensor in_onnx_order(const Tensor& given) const {
    Tensor wide = cast(given, DType::Float32);
    if (size_.cell != Cell::Lstm) return wide;
    const Tensors gates = split(wide, 4, -1);
    return concatenate({gates[0], gates[3], gates[1], gates[2]}, -1);
  }

  /// With the axis of the directions, of which there is one.
  Name weights(const Tensor& values) { return onnx_.constant(expand_dims(values, 0)); }

  Name swap_first(const Name& x) { return onnx_.add("Transpose", {x}, {{"perm", Ints{1, 0, 2}}}); }

  /// Each sample's rows of `x` at int64 [batch, steps].
  Name rows_at(const Name& x, const Name& steps) {
    return onnx_.add("GatherND", {x, onnx_.add("Unsqueeze", {steps, onnx_.list({2})})},
                     {{"batch_dims", int64_t{1}}});
  }

  /// Runtimes differ on a length of 0, so such a sample takes one step, which is not used.
  Name lengths() {
    if (lengths_.empty()) return "";
    const Name least = onnx_.add("Max", {lengths_, onnx_.scalar(1, DType::Int64)});
    return onnx_.cast(onnx_.add("Squeeze", {least, onnx_.list({1})}), DType::Int32);
  }

  Name first_state(Operand* state) {
    return state->fill() == 0 ? "" : onnx_.add("Unsqueeze", {t_.plain(state), onnx_.list({0})});
  }

  Name last_state(const Name& output, Operand* first) {
    Name last = onnx_.add("Squeeze", {output, onnx_.list({0})});
    if (lengths_.empty()) return last;
    return onnx_.add("Where", {onnx_.cast(lengths_, DType::Bool), last, t_.plain(first)});
  }

  Translator& t_;
  OnnxBuilder& onnx_;
  Step& step_;
  RecurrenceSize size_;
  Tensor input_kernel_, input_bias_;
  Name inputs_;   ///< [batch, steps, features]
  Name so_far_;   ///< With a mask, int64 [batch, steps]: the real steps up to and with each.
  Name lengths_;  ///< With a mask, int64 [batch, 1].
};

}  // namespace

void translate_recurrence(Translator& t, Step& step) {
  RecurrenceWriter writer(t, step);
  writer.fits() ? writer.write() : t.expand(step, recurrence_as_scan);
}

}  // namespace surefit::exporting
