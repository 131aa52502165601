// Tensors, variables, and their exchange with NumPy.

#include <nanobind/ndarray.h>

#include <array>
#include <memory>

#include "bindings.h"
#include "core/errors.h"
#include "core/tensor_impl.h"
#include "surefit/variable.h"

namespace surefit::python {
namespace {

/// The base class in Python, which receives the methods of python/surefit/_methods.py.
struct Arithmetic {};

struct ExchangedType {
  DType engine;
  nb::dlpack::dtype dlpack;
};

template <class T>
constexpr ExchangedType exchanged() {
  return {dtype_of<T>(), nb::dtype<T>()};
}

constexpr std::array kExchangedTypes{exchanged<bool>(), exchanged<std::uint8_t>(),
                                     exchanged<std::int32_t>(), exchanged<std::int64_t>(),
                                     exchanged<float>()};

using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

Tensor from_array(const HostArray& array, bool copy) {
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  for (const auto& [dtype, dlpack] : kExchangedTypes) {
    if (dlpack != array.dtype()) continue;
    // Another library's true may be any byte but 0, and copying makes it 1.
    if (copy || dtype == DType::Bool || array.size() <= 1)
      return Tensor::from_bytes(array.data(), array.nbytes(), shape, dtype);
    return Tensor::wrap({std::make_shared<HostArray>(array), array.data()}, shape, dtype);
  }
  fail("from_array: the engine does not have this array's dtype; use surefit.tensor");
}

/// A read-only array over the tensor's elements, which it keeps alive.
template <class... Framework>
nb::ndarray<nb::ro, Framework...> view_of(const Tensor& x) {
  const std::vector<std::size_t> shape(x.shape().begin(), x.shape().end());
  const nb::object owner = nb::cast(x, nb::rv_policy::copy);
  const int kind = x.device().is_gpu() ? nb::device::cuda::value : nb::device::cpu::value;
  for (const auto& [dtype, dlpack] : kExchangedTypes) {
    if (dtype != x.dtype()) continue;
    return {x.data(), shape.size(), shape.data(), owner, nullptr, dlpack, kind, x.device().index()};
  }
  fail("a {} tensor cannot be given to another library", to_string(x.dtype()));
}

nb::str dtype_name(DType dtype) {
  return nb::str(to_string(dtype).data(), to_string(dtype).size());
}

template <class T>
void bind_properties(nb::class_<T>& type) {
  type.def_prop_ro("shape", [](const T& x) { return shape_tuple(x.shape()); })
      .def_prop_ro("dtype", [](const T& x) { return dtype_name(x.dtype()); })
      .def_prop_ro("ndim", [](const T& x) { return x.shape().size(); })
      .def_prop_ro("size", [](const T& x) { return element_count(x.shape()); })
      .def_prop_ro("device", [](const T& x) { return to_string(x.device()); });
}

Tensor converted(nb::handle object) {
  return nb::cast<Tensor>(nb::module_::import_("surefit._convert").attr("tensor")(object));
}

}  // namespace

Tensor operand(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  if (PyFloat_Check(object.ptr())) return PyFloat_AsDouble(object.ptr());
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (PyLong_Check(object.ptr())) {
    std::int64_t number = 0;
    if (!nb::try_cast(object, number)) fail("{} does not fit in int64", nb::str(object).c_str());
    return number;
  }
  if (nb::isinstance<Variable>(object)) return nb::cast<const Variable&>(object).value();
  return converted(object);
}

void require_readable(const Tensor& x) {
  if (!is_traced(x)) return;
  fail<TracedValueError>(
      "the value of a traced {} was asked for, but a compiled function runs later. Return the "
      "tensor from the function, and choose between values with where() instead of `if`",
      to_string(type_of(x)));
}

Tensor optional_operand(nb::handle object) { return object.is_none() ? Tensor() : operand(object); }

Tensors operands(nb::handle iterable) {
  Tensors tensors;
  for (const nb::handle item : iterable) tensors.push_back(operand(item));
  return tensors;
}

nb::tuple shape_tuple(const Shape& shape) { return nb::tuple(nb::cast(shape)); }

void bind_tensors(nb::module_& m) {
  nb::list names;
  for (const ExchangedType& type : kExchangedTypes) names.append(dtype_name(type.engine));
  m.attr("DTYPES") = nb::tuple(names);

  const nb::class_<Arithmetic> base(m, "Arithmetic");
  nb::class_<Tensor> tensor(m, "Tensor", nb::handle(base), nb::dynamic_attr(),
                            nb::is_weak_referenceable(), nb::is_final());
  bind_properties(tensor);
  tensor.def_prop_ro("is_traced", &is_traced)
      .def(
          "to", [](const Tensor& x, const std::string& name) { return x.to(Device::parse(name)); },
          "device"_a);

  nb::class_<Variable> variable(m, "Variable", nb::handle(base), nb::dynamic_attr(),
                                nb::is_weak_referenceable(), nb::is_final());
  bind_properties(variable);
  variable
      .def(
          "__init__",
          [](Variable* self, nb::handle initial, const std::string& name, bool trainable) {
            const Variable made(converted(initial), name, trainable);
            if (const auto device = chosen_device({})) made.move_to(*device);
            new (self) Variable(made);
          },
          "initial"_a, "name"_a = "", "trainable"_a = true)
      .def_prop_rw("trainable", &Variable::trainable, &Variable::set_trainable)
      .def_prop_ro("name", &Variable::name)
      .def_prop_ro("value", &Variable::value)
      .def(
          "assign", [](const Variable& v, nb::handle x) { v.assign(operand(x)); }, "value"_a)
      .def(
          "assign_add", [](const Variable& v, nb::handle x) { v.assign_add(operand(x)); },
          "change"_a)
      .def(
          "assign_sub", [](const Variable& v, nb::handle x) { v.assign_sub(operand(x)); },
          "change"_a)
      .def(
          "move_to",
          [](const Variable& v, const std::string& name) { v.move_to(Device::parse(name)); },
          "device"_a);

  m.def("as_tensor", &operand, "x"_a);
  m.def("from_array", &from_array, "array"_a.noconvert(), "copy"_a);
  m.def("host_view", [](const Tensor& x) {
    require_readable(x);
    return view_of<nb::numpy>(transfer(x, Device::cpu()));
  });
}

}  // namespace surefit::python
