// The operations. Those of one signature share one wrapper, which keeps this file quick to build.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"
#include "core/errors.h"
#include "core/tensor_impl.h"
#include "fused/recurrent.h"
#include "ops/indexing.h"
#include "ops/scatter.h"
#include "surefit/attention.h"
#include "surefit/ops.h"
#include "surefit/random.h"
#include "surefit/window_ops.h"

namespace surefit::python {
namespace {

using Operand = nb::handle;
using In = const Tensor&;
using Name = const std::string&;

template <class Function>
using Table = std::initializer_list<std::pair<const char*, Function*>>;

void bind_creation(nb::module_& m) {
  const auto on = [](const DeviceName& name) { return chosen_device(name).value_or(Device()); };
  for (const auto& [name, f] :
       Table<Tensor(const Shape&, DType, Device)>{{"zeros", zeros}, {"ones", ones}}) {
    m.def(
        name,
        [on, f = f](const Shape& shape, Name dtype, const DeviceName& device) {
          return f(shape, parse_dtype(dtype), on(device));
        },
        "shape"_a, "dtype"_a = "float32", "device"_a = nb::none());
  }
  m.def(
      "full",
      [on](const Shape& shape, Operand value, Name dtype, const DeviceName& device) {
        return full(shape, operand(value), parse_dtype(dtype), on(device));
      },
      "shape"_a, "value"_a, "dtype"_a = "float32", "device"_a = nb::none());
  m.def(
      "arange",
      [on](std::int64_t count, Name dtype, const DeviceName& device) {
        return arange(count, parse_dtype(dtype), on(device));
      },
      "count"_a, "dtype"_a = "int32", "device"_a = nb::none());
  m.def(
      "one_hot",
      [](Operand indices, std::int64_t classes, Name dtype) {
        return one_hot(operand(indices), classes, parse_dtype(dtype));
      },
      "indices"_a, "classes"_a, "dtype"_a = "float32");
}

void bind_elementwise(nb::module_& m) {
  const Table<Tensor(In)> unary{{"zeros_like", zeros_like}, {"ones_like", ones_like},
                                {"stop_gradient", stop_gradient},
                                {"negative", operator- },
                                 {"abs", abs},
                                 {"sign", sign},
                                 {"square", square},
                                 {"floor", floor},
                                 {"ceil", ceil},
                                 {"round", round},
                                 {"sqrt", sqrt},
                                 {"rsqrt", rsqrt},
                                 {"exp", exp},
                                 {"expm1", expm1},
                                 {"log", log},
                                 {"log1p", log1p},
                                 {"sin", sin},
                                 {"cos", cos},
                                 {"tanh", tanh},
                                 {"erf", erf},
                                 {"logical_not", logical_not},
                                 {"is_nan", is_nan},
                                 {"is_finite", is_finite},
                                 {"relu", relu},
                                 {"sigmoid", sigmoid},
                                 {"softplus", softplus}};
  for (const auto& [name, f] : unary)
    m.def(
        name, [f = f](Operand x) { return f(operand(x)); }, "x"_a);

  const Table<Tensor(In, In)> binary{
      {"add", operator+ },
       {"subtract", operator- },
        {"multiply", operator* },
         {"divide", operator/ }, {"floor_divide", floor_divide}, {"mod", mod}, {"pow", pow},
          {"maximum", maximum}, {"minimum", minimum}, {"equal", equal}, {"not_equal", not_equal},
          {"less", operator<},
           {"less_equal", operator<= },
            {"greater", operator> },
             {"greater_equal", operator>= },
              {"logical_and", logical_and},
              {"logical_or", logical_or},
              {"matmul", matmul}};
  for (const auto& [name, f] : binary) {
    m.def(
        name, [f = f](Operand a, Operand b) { return f(operand(a), operand(b)); }, "a"_a, "b"_a);
  }

  m.def(
      "cast", [](Operand x, Name dtype) { return cast(operand(x), parse_dtype(dtype)); }, "x"_a,
      "dtype"_a);
  m.def(
      "clip",
      [](Operand x, Operand low, Operand high) {
        return clip(operand(x), operand(low), operand(high));
      },
      "x"_a, "low"_a, "high"_a);
  m.def(
      "where",
      [](Operand condition, Operand a, Operand b) {
        return where(operand(condition), operand(a), operand(b));
      },
      "condition"_a, "if_true"_a, "if_false"_a);
  for (const auto& [name, f] :
       Table<Tensor(In, int)>{{"softmax", softmax}, {"log_softmax", log_softmax}}) {
    m.def(
        name, [f = f](Operand x, int axis) { return f(operand(x), axis); }, "x"_a, "axis"_a = -1);
  }
  m.def(
      "logits_of",
      [](Operand x) -> std::optional<std::pair<const char*, Tensor>> {
        const Tensor probabilities = operand(x);
        const std::optional<Logits>& logits = logits_of(probabilities);
        if (!logits) return std::nullopt;
        return std::pair(logits->kind == Logits::Kind::Sigmoid ? "sigmoid" : "softmax",
                         Tensor(logits->values));
      },
      "x"_a,
      "What `x` came from, if it is the result of `sigmoid`, or of `softmax` over the last axis.");
}

void bind_reductions(nb::module_& m) {
  using AxisList = std::optional<std::variant<int, std::vector<int>>>;
  const Table<Tensor(In, const Axes&, bool)> reductions{
      {"sum", sum}, {"prod", prod}, {"mean", mean}, {"variance", variance},  {"max", max},
      {"min", min}, {"any", any},   {"all", all},   {"logsumexp", logsumexp}};
  for (const auto& [name, f] : reductions) {
    m.def(
        name,
        [f = f](Operand x, const AxisList& axis, bool keep) {
          const auto to_axes = [](const auto& given) { return Axes(given); };
          return f(operand(x), axis ? std::visit(to_axes, *axis) : Axes(), keep);
        },
        "x"_a, "axis"_a = nb::none(), "keepdims"_a = false);
  }
  for (const auto& [name, f] :
       Table<Tensor(In, int, bool)>{{"argmax", argmax}, {"argmin", argmin}}) {
    m.def(
        name, [f = f](Operand x, int axis, bool keep) { return f(operand(x), axis, keep); }, "x"_a,
        "axis"_a = -1, "keepdims"_a = false);
  }
}

void bind_layout(nb::module_& m) {
  for (const auto& [name, f] :
       Table<Tensor(In, const Shape&)>{{"reshape", reshape}, {"broadcast_to", broadcast_to}}) {
    m.def(
        name, [f = f](Operand x, const Shape& shape) { return f(operand(x), shape); }, "x"_a,
        "shape"_a);
  }
  for (const auto& [name, f] :
       Table<Tensor(In, int)>{{"expand_dims", expand_dims}, {"squeeze", squeeze}}) {
    m.def(
        name, [f = f](Operand x, int axis) { return f(operand(x), axis); }, "x"_a, "axis"_a);
  }
  for (const auto& [name, f] :
       Table<Tensor(const Tensors&, int)>{{"concatenate", concatenate}, {"stack", stack}}) {
    m.def(
        name, [f = f](Operands parts, int axis) { return f(operands(parts), axis); }, "parts"_a,
        "axis"_a = 0);
  }
  m.def(
      "transpose",
      [](Operand x, const std::vector<int>& order) { return transpose(operand(x), order); }, "x"_a,
      "order"_a = nb::tuple());
  using Bound = std::optional<std::int64_t>;
  m.def(
      "slice",
      [](Operand x, const std::vector<std::tuple<Bound, Bound, std::int64_t>>& given) {
        std::vector<Slice> slices;
        slices.reserve(given.size());
        for (const auto& [start, stop, step] : given) slices.push_back({start, stop, step});
        return slice(operand(x), slices);
      },
      "x"_a, "slices"_a, "A (start, stop, step) for each leading axis.");
  m.def(
      "pad",
      [](Operand x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths) {
        return pad(operand(x), widths);
      },
      "x"_a, "widths"_a);
  m.def(
      "split",
      [](Operand x, std::int64_t count, int axis) { return split(operand(x), count, axis); }, "x"_a,
      "count"_a, "axis"_a = 0);
}

void bind_indexing(nb::module_& m) {
  const Table<Tensor(In, In, int)> gathers{{"gather", gather},
                                           {"gather_unchecked", gather_unchecked},
                                           {"take_along_axis", take_along_axis}};
  for (const auto& [name, f] : gathers) {
    m.def(
        name,
        [f = f](Operand x, Operand indices, int axis) {
          return f(operand(x), operand(indices), axis);
        },
        "x"_a, "indices"_a, "axis"_a = 0);
  }
  m.def(
      "scatter_add",
      [](Operand x, Operand indices, Operand updates, int axis) {
        return scatter_add(operand(x), operand(indices), operand(updates), axis);
      },
      "x"_a, "indices"_a, "updates"_a, "axis"_a = 0);
  nb::enum_<ScatterMode>(m, "ScatterMode")
      .value("ASSIGN", ScatterMode::Assign)
      .value("ADD", ScatterMode::Add)
      .value("MULTIPLY", ScatterMode::Multiply)
      .value("MAXIMUM", ScatterMode::Maximum)
      .value("MINIMUM", ScatterMode::Minimum);
  m.def("scatter_rows", scatter_rows, "table"_a, "updates"_a, "indices"_a, "mode"_a);
  m.def(
      "checked_index",
      [](Operand indices, std::int64_t limit) { return checked_index(operand(indices), limit); },
      "indices"_a, "limit"_a, "`indices` as int32. One outside [0, limit) fails the run.");
}

Padding padding_named(Name name) {
  if (name == "valid") return Padding::Valid;
  if (name == "same") return Padding::Same;
  if (name == "causal") return Padding::Causal;
  fail("unknown padding \"{}\": expected valid, same or causal", name);
}

void bind_windows(nb::module_& m) {
  using Sizes = const Shape&;
  const Shape one{1};
  m.def(
      "conv",
      [](Operand x, Operand kernel, Sizes strides, Name padding, Sizes dilations,
         std::int64_t groups) {
        return conv(operand(x), operand(kernel),
                    {strides, padding_named(padding), dilations, groups});
      },
      "x"_a, "kernel"_a, "strides"_a = one, "padding"_a = "valid", "dilations"_a = one,
      "groups"_a = 1);
  m.def(
      "depthwise_conv",
      [](Operand x, Operand kernel, Sizes strides, Name padding, Sizes dilations) {
        return depthwise_conv(operand(x), operand(kernel),
                              {strides, padding_named(padding), dilations});
      },
      "x"_a, "kernel"_a, "strides"_a = one, "padding"_a = "valid", "dilations"_a = one);
  m.def(
      "conv_transpose",
      [](Operand x, Operand kernel, Sizes strides, Name padding, Sizes dilations, Sizes extra) {
        return conv_transpose(operand(x), operand(kernel),
                              {strides, padding_named(padding), dilations}, extra);
      },
      "x"_a, "kernel"_a, "strides"_a = one, "padding"_a = "valid", "dilations"_a = one,
      "output_padding"_a = nb::tuple());
  for (const auto& [name, f] : Table<Tensor(In, Sizes, const PoolOptions&)>{
           {"max_pool", max_pool}, {"average_pool", average_pool}}) {
    m.def(
        name,
        [f = f](Operand x, Sizes window, Sizes strides, Name padding) {
          return f(operand(x), window, {strides, padding_named(padding)});
        },
        "x"_a, "window"_a, "strides"_a = nb::tuple(), "padding"_a = "valid");
  }
}

Cell cell_named(Name name) {
  if (name == "simple") return Cell::Simple;
  if (name == "lstm") return Cell::Lstm;
  if (name == "gru") return Cell::Gru;
  fail("unknown cell \"{}\": expected simple, lstm or gru", name);
}

CellActivation activation_named(Name name) {
  if (const auto activation = cell_activation(name)) return *activation;
  fail("run_recurrence: the kernels have no activation \"{}\"; see CELL_ACTIVATIONS", name);
}

void bind_recurrence(nb::module_& m) {
  m.attr("CELL_ACTIVATIONS") = nb::make_tuple("linear", "tanh", "sigmoid", "hard_sigmoid", "relu",
                                              "elu", "selu", "softsign");
  m.def(
      "run_recurrence",
      [](Name cell, Operand projected, Operand kernel, Operand bias, Operands states, Operand mask,
         Operand dropout, Name activation, Name gate_activation, bool zeros_where_masked) {
        const RecurrenceResult result =
            run_recurrence({.cell = cell_named(cell),
                            .activation = activation_named(activation),
                            .gate_activation = activation_named(gate_activation),
                            .projected = operand(projected),
                            .kernel = operand(kernel),
                            .bias = optional_operand(bias),
                            .states = operands(states),
                            .mask = optional_operand(mask),
                            .dropout = optional_operand(dropout),
                            .zeros_where_masked = zeros_where_masked});
        return std::tuple(result.sequence, result.last, result.states);
      },
      "cell"_a, "projected"_a, "kernel"_a, "bias"_a = nb::none(), "states"_a = nb::tuple(),
      "mask"_a = nb::none(), "dropout"_a = nb::none(), "activation"_a = "tanh",
      "gate_activation"_a = "sigmoid", "zeros_where_masked"_a = false,
      "The sequence, its last step and the last states. See src/ops/recurrent.h.");
}

void bind_attention(nb::module_& m) {
  m.def(
      "attention",
      [](Operand query, Operand key, Operand value, Operand mask, bool causal,
         std::optional<double> scale, double dropout, Operand random_key) {
        return attention(
            operand(query), operand(key), operand(value),
            {optional_operand(mask), causal, scale, dropout, optional_operand(random_key)});
      },
      "query"_a, "key"_a, "value"_a, "mask"_a = nb::none(), "causal"_a = false,
      "scale"_a = nb::none(), "dropout"_a = 0.0, "random_key"_a = nb::none(),
      "On [batch, time, heads, width]. See include/surefit/attention.h.");
}

void bind_random(nb::module_& m) {
  const auto draw = [&](const char* name, auto* f, const auto& first, const auto& second) {
    m.def(
        name,
        [f](Operand key, const Shape& shape, double a, double b) {
          return f(operand(key), shape, a, b);
        },
        "key"_a, "shape"_a, first, second);
  };
  draw("random_uniform", &random::uniform, "low"_a = 0.0, "high"_a = 1.0);
  draw("random_normal", &random::normal, "mean"_a = 0.0, "stddev"_a = 1.0);
  draw("random_truncated_normal", &random::truncated_normal, "mean"_a = 0.0, "stddev"_a = 1.0);
  m.def("random_key", &random::key, "seed"_a);
  m.def(
      "random_bits",
      [](Operand key, const Shape& shape) { return random::bits(operand(key), shape); }, "key"_a,
      "shape"_a);
  m.def(
      "random_bernoulli",
      [](Operand key, const Shape& shape, double p) {
        return random::bernoulli(operand(key), shape, p);
      },
      "key"_a, "shape"_a, "probability"_a);
  m.def(
      "random_integers",
      [](Operand key, const Shape& shape, std::int32_t low, std::int32_t high) {
        return random::integers(operand(key), shape, low, high);
      },
      "key"_a, "shape"_a, "low"_a, "high"_a);
  m.def(
      "random_permutation",
      [](Operand key, std::int64_t count) { return random::permutation(operand(key), count); },
      "key"_a, "count"_a);
}

}  // namespace

void bind_operations(nb::module_& m) {
  bind_creation(m);
  bind_elementwise(m);
  bind_reductions(m);
  bind_layout(m);
  bind_indexing(m);
  bind_windows(m);
  bind_recurrence(m);
  bind_attention(m);
  bind_random(m);
}

}  // namespace surefit::python
