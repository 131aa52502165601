#include "nn/layers/operation.h"

#include <cmath>

#include "nn/layer_call.h"
#include "nn/names.h"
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

constexpr Operation::Row kOperations[] = {
    {"Absolute", 1, Form::Plain, unary<abs>},
    {"Add", 2, Form::Plain, binary<(operator+)>},
    {"All", 1, Form::Reduction, reduction<all>},
    {"Any", 1, Form::Reduction, reduction<any>},
    {"Concatenate", 0, Form::Axis,
     [](const Tensors& x, const Options& options) { return concatenate(x, only_axis(options)); }},
    {"Divide", 2, Form::Plain, binary<(operator/)>},
    {"Equal", 2, Form::Plain, binary<equal>},
    {"Exp", 1, Form::Plain, unary<exp>},
    {"ExpandDims", 1, Form::Axis,
     [](const Tensors& x, const Options& options) {
       return expand_dims(x[0], only_axis(options));
     }},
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
    {"Sqrt", 1, Form::Plain, unary<sqrt>},
    {"Square", 1, Form::Plain, unary<square>},
    {"Subtract", 2, Form::Plain, binary<(operator-)>},
    {"Sum", 1, Form::Reduction, reduction<sum>},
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

Operation::Operation(const Row& row, Numbers numbers, const Options& options)
    : LayerImpl(std::string(row.name), snake_case(row.name), options.name),
      row_(&row),
      numbers_(std::move(numbers)),
      options_(options) {
  if (row.arity != 0 && numbers_.size() != row.arity) {
    refuse("expected {} arguments, got {}", row.arity, numbers_.size());
  }
  for (const auto& number : numbers_) {
    if (number && !std::isfinite(*number)) refuse("expected a finite number, got {}", *number);
  }
}

bool Operation::takes_list() const { return row_->arity == 0; }

LayerImpl::Config Operation::config() const {
  Config config;
  if (row_->form == Form::Like) {
    config["dtype"] = {};
    if (options_.dtype) config["dtype"] = std::string(to_string(*options_.dtype));
  } else if (row_->form != Form::Plain) {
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
  for (const auto& number : numbers_) {
    arguments.push_back(number ? Tensor(*number) : inputs.at(next++));
  }
  return {with_mask(naming_errors([&] { return row_->apply(arguments, options_); }), {})};
}

Form operation_form(std::string_view class_name) { return find_operation(class_name).form; }

Symbol apply_operation(std::string_view class_name, const std::vector<Operand>& operands,
                       const Options& options) {
  Operation::Numbers numbers;
  Symbols inputs;
  for (const Operand& operand : operands) {
    const auto* number = std::get_if<double>(&operand);
    numbers.push_back(number != nullptr ? std::optional(*number) : std::nullopt);
    if (number == nullptr) inputs.push_back(std::get<Symbol>(operand));
  }
  return LayerImpl::handle(
      std::make_shared<Operation>(find_operation(class_name), numbers, options))(inputs);
}

Symbol operator+(const Symbol& a, const Symbol& b) { return apply_operation("Add", {a, b}); }
Symbol operator-(const Symbol& a, const Symbol& b) { return apply_operation("Subtract", {a, b}); }
Symbol operator*(const Symbol& a, const Symbol& b) { return apply_operation("Multiply", {a, b}); }
Symbol operator/(const Symbol& a, const Symbol& b) { return apply_operation("TrueDivide", {a, b}); }
Symbol operator+(const Symbol& a, double b) { return apply_operation("Add", {a, b}); }
Symbol operator-(const Symbol& a, double b) { return apply_operation("Subtract", {a, b}); }
Symbol operator*(const Symbol& a, double b) { return apply_operation("Multiply", {a, b}); }
Symbol operator/(const Symbol& a, double b) { return apply_operation("TrueDivide", {a, b}); }

}  // namespace surefit
