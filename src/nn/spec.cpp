// A layer is traced twice, with other numbers standing in for the unknown sizes. An output's size
// is known if both traces agree on it.

#include "nn/spec.h"

#include <algorithm>
#include <cctype>

#include "nn/layer.h"
#include "runtime/step.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

struct StandIns {
  std::int64_t batch;
  std::int64_t other;  ///< Halves seven times and divides by 3, 5 and 7, as strides need.
};

constexpr StandIns kFirst{211, 13440};
constexpr StandIns kSecond{223, 26880};

/// `message` with None for the stand-ins, which would mean nothing to the reader.
std::string without(const StandIns& stand_ins, const std::string& message) {
  const auto is_digit = [](unsigned char letter) { return std::isdigit(letter) != 0; };
  std::string text;
  for (auto at = message.begin(); at != message.end();) {
    const auto end = is_digit(*at) ? std::find_if_not(at, message.end(), is_digit) : at + 1;
    const std::string word(at, end);
    const bool batch = word == std::to_string(stand_ins.batch) && text.ends_with('[');
    text += batch || word == std::to_string(stand_ins.other) ? "None" : word;
    at = end;
  }
  return text;
}

Specs trace_with(const StandIns& stand_ins, LayerImpl& layer, const Specs& inputs) {
  std::vector<TensorType> types;
  bool stands_in = false;
  for (const Spec& input : inputs) {
    Shape shape = input.shape;
    if (!shape.empty() && shape[0] == kAnySize) shape[0] = stand_ins.batch;
    stands_in = stands_in || std::ranges::count(shape, kAnySize) > 0;
    std::ranges::replace(shape, kAnySize, stand_ins.other);
    types.push_back({shape, input.dtype});
    types.push_back({{shape.begin(), shape.begin() + input.mask_rank}, DType::Bool});
  }
  Specs outputs;
  const auto call = [&](const Tensors& arguments) {
    Tensors values;
    for (std::size_t i = 0; i < arguments.size(); i += 2) {
      const Tensor& mask = arguments[i + 1];
      values.push_back(mask.rank() > 0 ? with_mask(arguments[i], mask) : arguments[i]);
    }
    CallContext context{.sizes_stand_in = stands_in};
    for (const Tensor& output : layer(values, context)) {
      const Tensor mask = mask_of(output);
      outputs.push_back({output.shape(), output.dtype(), mask.defined() ? mask.rank() : 0});
    }
    return Tensors{};
  };
  try {
    infer_types(call, types);
  } catch (const InputError& error) {
    fail("{}", without(stand_ins, error.what()));
  }
  return outputs;
}

}  // namespace

Specs infer_outputs(LayerImpl& layer, const Specs& inputs) {
  layer.build_for(inputs);
  Specs outputs = trace_with(kFirst, layer, inputs);
  const Specs others = trace_with(kSecond, layer, inputs);
  const auto rank = [](const Spec& spec) { return spec.shape.size(); };
  if (!std::ranges::equal(outputs, others, {}, rank, rank)) {
    layer.refuse("the number of its outputs, or of their axes, depends on an unknown size");
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Shape& shape = outputs[i].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != others[i].shape[axis]) shape[axis] = kAnySize;
    }
  }
  return outputs;
}

std::string with_none(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) {
    text += (text.empty() ? "" : ", ") + (size == kAnySize ? "None" : std::to_string(size));
  }
  return "[" + text + "]";
}

}  // namespace surefit
