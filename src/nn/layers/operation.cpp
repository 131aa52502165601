#include "nn/layers/operation.h"

#include <algorithm>
#include <cmath>

#include "ir/eager_scope.h"
#include "nn/layer_call.h"
#include "nn/names.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "surefit/functional.h"
#include "surefit/ops.h"

namespace surefit {

using Options = OperationOptions;
using Form = OperationForm;

struct Operation::Row {
  std::string_view name;
  std::size_t arity;  ///< 0 for a list of any length.
  Form form;
  Tensor (*apply)(const Tensors& x, const Options& options);
};

namespace {

// Data keeps its dtype on the way into a model, where Keras would have made it float32. Arithmetic
// converts it, or pixels would wrap at 256.
template <Tensor (*function)(const Tensor&)>
Tensor unary(const Tensors& x, const Options& /*options*/) {
  return function(as_float32(x[0]));
}

template <Tensor (*function)(const Tensor&, const Tensor&)>
Tensor binary(const Tensors& x, const Options& /*options*/) {
  return function(as_float32(x[0]), as_float32(x[1]));
}

template <Tensor (*function)(const Tensor&, const Axes&, bool)>
Tensor reduction(const Tensors& x, const Options& options) {
  return function(as_float32(x[0]), options.axes ? Axes(*options.axes) : Axes(), options.keep_dims);
}

template <int value>
Tensor filled(const Tensors& x, const Options& options) {
  return full(x[0].shape(), value, options.dtype.value_or(x[0].dtype()), x[0].device());
}

int only_axis(const Options& options) {
  if (!options.axes || options.axes->size() != 1) fail("expected one axis");
  return options.axes->front();
}

Tensor squeezed(const Tensors& x, const Options& options) {
  if (!options.axes) fail("expected an axis, since a batch of one sample would lose its own");
  std::vector<int> axes;
  for (const int axis : *options.axes) axes.push_back(normalize_axis("squeeze", axis, x[0].rank()));
  std::ranges::sort(axes, std::greater());
  Tensor y = x[0];
  for (const int axis : axes) y = squeeze(y, axis);
  return y;
}

Tensor subscripted(const Tensors& x, const Options& options) {
  const auto count = [&]<class Kind>(Kind /*kind*/) {
    return std::ranges::count_if(
        options.key, [](const Subscript& item) { return holds_alternative<Kind>(item); });
  };
  const std::int64_t unnamed = x[0].rank() - count(Slice()) - count(std::int64_t());
  if (unnamed < 0) fail("there are more indices than {} has axes", to_string(x[0].shape()));
  if (count(Ellipsis()) > 1) fail("an index can have only one ellipsis");
  Tensor y = x[0];
  int axis = 0;
  for (const Subscript& item : options.key) {
    if (const auto* range = std::get_if<Slice>(&item)) {
      std::vector<Slice> slices(++axis);
      slices.back() = *range;
      y = slice(y, slices);
    } else if (const auto* place = std::get_if<std::int64_t>(&item)) {
      const std::int64_t size = y.dim(axis);
      if (*place < -size || *place >= size)
        fail("index {} is outside an axis of size {}", *place, size);
      y = squeeze(narrow(y, axis, *place < 0 ? *place + size : *place, 1), axis);
    } else if (holds_alternative<NewAxis>(item)) {
      y = expand_dims(y, axis++);
    } else {
      axis += static_cast<int>(unnamed);
    }
  }
  return y;
}

constexpr Operation::Row kOperations[] = {
    {"Absolute", 1, Form::Plain, unary<abs>},
    {"Add", 2, Form::Plain, binary<(operator+)>},
    {"All", 1, Form::Reduction, reduction<all>},
    {"Any", 1, Form::Reduction, reduction<any>},
    {"Concatenate", 0, Form::Axis,
     [](const Tensors& x, const Options& options) { return concatenate(x, only_axis(options)); }},
    {"Cos", 1, Form::Plain, unary<cos>},
    {"Divide", 2, Form::Plain, binary<(operator/)>},
    {"Equal", 2, Form::Plain, binary<equal>},
    {"Exp", 1, Form::Plain, unary<exp>},
    {"ExpandDims", 1, Form::Axis,
     [](const Tensors& x, const Options& options) {
       return expand_dims(x[0], only_axis(options));
     }},
    {"GetItem", 1, Form::Key, subscripted},
    {"Greater", 2, Form::Plain, binary<(operator>)>},
    {"Less", 2, Form::Plain, binary<(operator<)>},
    {"Log", 1, Form::Plain, unary<log>},
    {"LogicalAnd", 2, Form::Plain, binary<logical_and>},
    {"LogicalNot", 1, Form::Plain, unary<logical_not>},
    {"LogicalOr", 2, Form::Plain, binary<logical_or>},
    {"Max", 1, Form::Reduction, reduction<max>},
    {"Maximum", 2, Form::Plain, binary<maximum>},
    {"Mean", 1, Form::Reduction, reduction<mean>},
    {"Min", 1, Form::Reduction, reduction<min>},
    {"Minimum", 2, Form::Plain, binary<minimum>},
    {"Multiply", 2, Form::Plain, binary<(operator*)>},
    {"Negative", 1, Form::Plain, unary<(operator-)>},
    {"NotEqual", 2, Form::Plain, binary<not_equal>},
    {"OnesLike", 1, Form::Like, filled<1>},
    {"Power", 2, Form::Plain, binary<pow>},
    {"Sin", 1, Form::Plain, unary<sin>},
    {"Sqrt", 1, Form::Plain, unary<sqrt>},
    {"Square", 1, Form::Plain, unary<square>},
    {"Squeeze", 1, Form::Axis, squeezed},
    {"Stack", 0, Form::Axis,
     [](const Tensors& x, const Options& options) { return stack(x, only_axis(options)); }},
    {"Subtract", 2, Form::Plain, binary<(operator-)>},
    {"Sum", 1, Form::Reduction, reduction<sum>},
    {"Tanh", 1, Form::Plain, unary<tanh>},
    {"TrueDivide", 2, Form::Plain, binary<(operator/)>},
    {"ZerosLike", 1, Form::Like, filled<0>},
};

const Operation::Row& find_operation(std::string_view name) {
  std::string known;
  for (const Operation::Row& row : kOperations) {
    if (row.name == name) return row;
    known.append(known.empty() ? "" : ", ").append(row.name);
  }
  fail("unsupported operation \"{}\": expected one of {}", name, known);
}

}  // namespace

Operation::Operation(const Row& row, Constants constants, const Options& options)
    : LayerImpl(std::string(row.name), snake_case(row.name), options.name),
      row_(&row),
      constants_(std::move(constants)),
      options_(options) {
  if (row.arity != 0 && constants_.size() != row.arity) {
    refuse("expected {} arguments, got {}", row.arity, constants_.size());
  }
  const auto require_finite = [&](double number) {
    if (!std::isfinite(number)) refuse("expected a finite number, got {}", number);
  };
  const EagerScope eager;
  for (auto& constant : constants_) {
    if (const auto* number = std::get_if<double>(&constant)) require_finite(*number);
    if (auto* array = std::get_if<Tensor>(&constant)) {
      if (!array->defined()) refuse("a constant is an undefined tensor");
      const std::vector<float> values = array->to_vector<float>();
      std::ranges::for_each(values, require_finite);
      *array = Tensor::from(values, array->shape());
    }
  }
}

const std::vector<Subscript>* Operation::key() const {
  return row_->form == Form::Key ? &options_.key : nullptr;
}

bool Operation::takes_list() const { return row_->arity == 0; }

LayerImpl::Config Operation::config() const {
  Config config;
  if (row_->form == Form::Like) {
    config["dtype"] = {};
    if (options_.dtype) config["dtype"] = std::string(to_string(*options_.dtype));
  } else if (row_->form == Form::Axis || row_->form == Form::Reduction) {
    config["axis"] = {};
    if (const auto& axes = options_.axes) {
      config["axis"] = *axes;
      if (axes->size() == 1) config["axis"] = std::int64_t{axes->front()};
    }
    if (row_->form == Form::Reduction) config["keepdims"] = options_.keep_dims;
  }
  return config;
}

Tensors Operation::forward(const Tensors& inputs, CallContext& /*context*/) {
  Tensors arguments;
  std::size_t next = 0;
  for (const auto& constant : constants_) {
    if (const auto* number = std::get_if<double>(&constant)) {
      arguments.emplace_back(*number);
    } else {
      const auto* array = std::get_if<Tensor>(&constant);
      arguments.push_back(array != nullptr ? *array : inputs.at(next++));
    }
  }
  return {with_mask(naming_errors([&] { return row_->apply(arguments, options_); }), {})};
}

Form operation_form(std::string_view class_name) { return find_operation(class_name).form; }

Symbol apply_operation(std::string_view class_name, const std::vector<Operand>& operands,
                       const Options& options) {
  Operation::Constants constants;
  Symbols inputs;
  for (const Operand& operand : operands) {
    auto& constant = constants.emplace_back();
    if (const auto* symbol = std::get_if<Symbol>(&operand)) inputs.push_back(*symbol);
    if (const auto* number = std::get_if<double>(&operand)) constant = *number;
    if (const auto* array = std::get_if<Tensor>(&operand)) constant = *array;
  }
  return LayerImpl::handle(
      std::make_shared<Operation>(find_operation(class_name), constants, options))(inputs);
}

Symbol get_item(const Symbol& x, const std::vector<Subscript>& key) {
  return apply_operation("GetItem", {x}, {.key = key});
}

Symbol slice(const Symbol& x, const std::vector<Slice>& slices) {
  return get_item(x, {slices.begin(), slices.end()});
}

Symbol operator+(const Symbol& a, const Symbol& b) { return apply_operation("Add", {a, b}); }
Symbol operator-(const Symbol& a, const Symbol& b) { return apply_operation("Subtract", {a, b}); }
Symbol operator*(const Symbol& a, const Symbol& b) { return apply_operation("Multiply", {a, b}); }
Symbol operator/(const Symbol& a, const Symbol& b) { return apply_operation("TrueDivide", {a, b}); }
Symbol operator+(const Symbol& a, double b) { return apply_operation("Add", {a, b}); }
Symbol operator-(const Symbol& a, double b) { return apply_operation("Subtract", {a, b}); }
Symbol operator*(const Symbol& a, double b) { return apply_operation("Multiply", {a, b}); }
Symbol operator/(const Symbol& a, double b) { return apply_operation("TrueDivide", {a, b}); }
Symbol operator+(const Symbol& a, const Tensor& b) { return apply_operation("Add", {a, b}); }
Symbol operator-(const Symbol& a, const Tensor& b) { return apply_operation("Subtract", {a, b}); }
Symbol operator*(const Symbol& a, const Tensor& b) { return apply_operation("Multiply", {a, b}); }
Symbol operator/(const Symbol& a, const Tensor& b) { return apply_operation("TrueDivide", {a, b}); }

}  // namespace surefit
