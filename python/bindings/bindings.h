#pragma once

// What the files of the extension share.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "annotations.h"
#include "gil.h"
#include "surefit/error.h"
#include "surefit/tensor.h"

namespace surefit::python {

using nb::literals::operator""_a;  // NOLINT(misc-unused-using-decls)

/// Python asked for the elements of a traced tensor.
class TracedValueError : public Error {
 public:
  using Error::Error;
};

/// Anything that `surefit.tensor` takes. A Python number's dtype gives way to a tensor's.
Tensor operand(nb::handle object);
/// Undefined for None.
Tensor optional_operand(nb::handle object);
Tensors operands(nb::handle iterable);
/// `x` with its elements. Throws TracedValueError if it is traced, and not from constants alone.
Tensor readable(const Tensor& x);

/// These give the classes of python/surefit/_types.py.
ShapeTuple shape_tuple(const Shape& shape);
nb::str dtype_object(DType dtype);

using DeviceName = std::optional<std::string>;
/// The device named, or else that of this thread's scope, if it is in one.
std::optional<Device> chosen_device(const DeviceName& name);

/// Calls `function` with a list of tensors, from a thread that need not hold the GIL. It owns no
/// reference, since Python's collector could not see one; `function` must outlive every call.
std::function<Tensors(const Tensors&)> borrowed_function(nb::handle function);

/// Calls a step, or any function that may be traced, with the GIL held.
nb::object call_with_tensors(nb::handle function, const Tensors& arguments);

/// Lets the collector free a cycle through the member `held` of T, such as that from a model to
/// its compiled step and back.
template <class T>
nb::type_slots collectable() {
  constexpr traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<T>(self)->held.ptr());
    return 0;
  };
  constexpr inquiry clear = [](PyObject* self) {
    if (nb::inst_ready(self)) nb::inst_ptr<T>(self)->held.reset();
    return 0;
  };
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                {Py_tp_clear, reinterpret_cast<void*>(clear)},
                                {0, nullptr}};
  return nb::type_slots(slots);
}

void bind_tensors(nb::module_& m);
void bind_control(nb::module_& m);
void bind_dlpack(nb::module_& m);
void bind_export(nb::module_& m);
void bind_operations(nb::module_& m);
void bind_pipeline_graphs(nb::module_& m);
void bind_pipeline_readers(nb::module_& m);
void bind_report(nb::module_& m);
void bind_slots(nb::module_& m);
void bind_tracing(nb::module_& m);
void bind_training(nb::module_& m);
void bind_types(nb::module_& m);

}  // namespace surefit::python
