// EinsumDense. An axis is a letter, and a list of axes a string.

#include <algorithm>
#include <cctype>
#include <map>

#include "core/shape.h"
#include "nn/activations.h"
#include "nn/layers/arguments.h"
#include "ops/promotion.h"
#include "surefit/ops.h"
#include "surefit/transformer_layers.h"

namespace surefit {
namespace {

constexpr std::string_view kEllipsis = "...";

bool has_axis(const std::string& axes, char axis) { return axes.find(axis) != std::string::npos; }

/// Those of `axes` that are among `others`, or with `among` false those that are not.
std::string axes_among(std::string axes, const std::string& others, bool among = true) {
  std::erase_if(axes, [&](char axis) { return has_axis(others, axis) != among; });
  return axes;
}

/// `x`, whose axes are `from`, with its axes in the order of `to`. The other axes of `to` get
/// size 1.
Tensor arranged(const Tensor& x, const std::string& from, const std::string& to) {
  std::vector<int> order;
  Shape shape;
  for (const char axis : to) {
    if (has_axis(from, axis)) order.push_back(static_cast<int>(from.find(axis)));
    shape.push_back(has_axis(from, axis) ? x.dim(order.back()) : 1);
  }
  return reshape(transpose(x, order), shape);
}

class EinsumDenseLayer : public UnaryLayer {
 public:
  EinsumDenseLayer(std::string equation, Shape output_shape, const std::string& activation,
                   const EinsumDenseOptions& options)
      : UnaryLayer("EinsumDense", "einsum_dense", options.name),
        equation_(std::move(equation)),
        output_shape_(std::move(output_shape)),
        activation_(find_activation(activation)),
        options_(options) {
    for (const std::int64_t size : output_shape_) {
      if (size != kAnySize) checked_size(*this, "each size of output_shape", size);
    }
    parse();
  }

  std::string activation_after(const std::string& /*before*/) const override {
    return std::string(activation_.name);
  }

 private:
  void parse() {
    const std::size_t comma = equation_.find(','), arrow = equation_.find("->");
    if (comma >= arrow || arrow == std::string::npos) refuse_equation();
    input_ = equation_.substr(0, comma);
    weight_ = equation_.substr(comma + 1, arrow - comma - 1);
    output_ = equation_.substr(arrow + 2);
    leading_ = input_.starts_with(kEllipsis) && output_.starts_with(kEllipsis);
    trailing_ = !leading_ && input_.ends_with(kEllipsis) && output_.ends_with(kEllipsis);
    for (std::string* axes : {&input_, &output_}) {
      if (leading_) axes->erase(0, kEllipsis.size());
      if (trailing_) axes->resize(axes->size() - kEllipsis.size());
    }
    for (const std::string& axes : {input_, weight_, output_}) {
      const auto is_letter = [&](char axis) {
        return std::isalpha(static_cast<unsigned char>(axis)) != 0 &&
               std::ranges::count(axes, axis) == 1;
      };
      if (axes.empty() || !std::ranges::all_of(axes, is_letter)) refuse_equation();
    }
    const std::string alone =
        axes_among(output_, input_ + weight_, false) + axes_among(weight_, input_ + output_, false);
    if (!alone.empty()) refuse("nothing in {} gives the axis {} a size", equation_, alone[0]);
    if (!axes_among(options_.bias_axes, output_, false).empty())
      refuse("bias_axes must be among the output's, {}, got \"{}\"", output_, options_.bias_axes);
  }

  [[noreturn]] void refuse_equation() const {
    refuse("expected an equation such as ab,bc->ac or ...a,ab->...b, got \"{}\"", equation_);
  }

  /// Gives the axes of the ellipsis names that are not letters. Returns how many there are.
  std::size_t name_elided_axes(const Shape& input) {
    const bool is_open = leading_ || trailing_;
    if (input.size() < input_.size() || (!is_open && input.size() > input_.size()))
      refuse("{} does not suit the input {}", equation_, to_string(input));
    std::string elided;
    while (input_.size() + elided.size() < input.size())
      elided += static_cast<char>(elided.size() + 1);
    inputs_ = leading_ ? elided + input_ : input_ + elided;
    outputs_ = leading_ ? elided + output_ : output_ + elided;
    return elided.size();
  }

  void build(const Shape& input) override {
    const std::size_t elided = name_elided_axes(input);
    const std::size_t first = leading_ ? std::max<std::size_t>(elided, 1) : 1;
    if (first + output_shape_.size() + (trailing_ ? elided : 0) != outputs_.size()) {
      refuse("output_shape {} does not suit {} for the input {}", with_none(output_shape_),
             equation_, to_string(input));
    }
    std::map<char, std::int64_t> sizes{{outputs_[0], kAnySize}};
    for (std::size_t i = 1; i < input.size(); ++i) sizes[inputs_[i]] = input[i];
    sizes[inputs_[0]] = kAnySize;
    for (std::size_t i = 0; i < output_shape_.size(); ++i) {
      const char axis = outputs_[first + i];
      const std::int64_t size = sizes.emplace(axis, output_shape_[i]).first->second;
      if (output_shape_[i] != kAnySize && size != output_shape_[i]) {
        refuse("output_shape gives the axis {} size {}, but the input is {}", axis,
               output_shape_[i], to_string(input));
      }
    }
    add_weights(sizes);
  }

  void add_weights(const std::map<char, std::int64_t>& sizes) {
    Shape kernel, summed, kept;
    for (const char axis : weight_) {
      if (sizes.at(axis) == kAnySize) refuse("the kernel's axis {} needs a known size", axis);
      kernel.push_back(sizes.at(axis));
      (has_axis(outputs_, axis) ? kept : summed).push_back(kernel.back());
    }
    const Shape fans{element_count(summed), element_count(kept)};
    const std::string kind = surefit::describe(options_.kernel_initializer).class_name;
    kernel_ = add_weight("kernel", kernel, options_.kernel_initializer, options_.kernel_regularizer,
                         kind == "Orthogonal" ? kernel : fans);
    if (options_.bias_axes.empty()) return;
    Shape bias;
    for (const char axis : outputs_.substr(outputs_.find_first_of(options_.bias_axes)))
      bias.push_back(has_axis(options_.bias_axes, axis) ? sizes.at(axis) : 1);
    bias_ = add_weight("bias", bias, options_.bias_initializer, options_.bias_regularizer);
  }

  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    bool fits = x.shape().size() == inputs_.size();
    for (std::size_t i = 0; fits && i < weight_.size(); ++i) {
      const std::size_t place = inputs_.find(weight_[i]);
      fits = place == std::string::npos || x.shape()[place] == kernel_.shape()[i];
    }
    if (!fits) {
      refuse("the input {} does not suit the kernel {} in {}", to_string(x.shape()),
             to_string(kernel_.shape()), equation_);
    }
    Tensor y = product(x);
    if (bias_.defined()) y = y + cast(bias_, y.dtype());
    return with_mask(activation_.name == "linear" ? y : activation_.value(as_float32(y)), {});
  }

  Tensor product(Tensor x) const {
    std::string own = inputs_;
    for (const char axis : axes_among(inputs_, weight_ + outputs_, false)) {
      x = sum(as_float32(x), static_cast<int>(own.find(axis)));
      std::erase(own, axis);
    }
    const std::string inner = axes_among(own, outputs_, false);
    if (inner.empty())
      return arranged(as_float32(x), own, outputs_) * arranged(kernel_, weight_, outputs_);

    const std::string shared = axes_among(axes_among(own, weight_), outputs_);
    const std::string rows = axes_among(own, weight_, false);
    const std::string columns = axes_among(weight_, own, false);
    const Tensor left = arranged(x, own, shared + rows + inner);
    const Tensor right = arranged(kernel_, weight_, shared + inner + columns);
    const auto matrices = [&](const Tensor& operand, std::size_t row_axes) {
      const Shape& shape = operand.shape();
      const std::size_t middle = shared.size() + row_axes;
      Shape flat{element_count(shape, shared.size(), middle),
                 element_count(shape, middle, shape.size())};
      if (!shared.empty()) flat.insert(flat.begin(), element_count(shape, 0, shared.size()));
      return reshape(operand, flat);
    };
    Shape shape(left.shape().begin(), left.shape().end() - std::ssize(inner));
    shape.insert(shape.end(), right.shape().end() - std::ssize(columns), right.shape().end());
    const Tensor y = affine(matrices(left, rows.size()), matrices(right, inner.size()), {});
    return arranged(reshape(y, shape), shared + rows + columns, outputs_);
  }

  Config config() const override {
    const std::string& bias_axes = options_.bias_axes;
    return {{"equation", equation_},
            {"output_shape", output_shape_},
            {"activation", std::string(activation_.name)},
            {"bias_axes", bias_axes.empty() ? Description::Value() : bias_axes},
            {"kernel_initializer", described(options_.kernel_initializer)},
            {"bias_initializer", described(options_.bias_initializer)},
            {"kernel_regularizer", nested_or_none(options_.kernel_regularizer)},
            {"bias_regularizer", nested_or_none(options_.bias_regularizer)}};
  }

  std::string equation_;
  Shape output_shape_;
  NamedActivation activation_;
  EinsumDenseOptions options_;
  std::string input_, weight_, output_;      ///< The equation's terms, without the ellipsis.
  bool leading_ = false, trailing_ = false;  ///< Where the ellipsis is.
  std::string inputs_, outputs_;             ///< All axes, once the input's rank is known.
  Variable kernel_;
  Variable bias_;
};

}  // namespace

EinsumDense::EinsumDense(const std::string& equation, const Shape& output_shape,
                         const std::string& activation, const EinsumDenseOptions& options)
    : Layer(std::make_shared<EinsumDenseLayer>(equation, output_shape, activation, options)) {}

}  // namespace surefit
