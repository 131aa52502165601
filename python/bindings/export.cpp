// Export to ONNX, of a function that lives in Python.

#include <nanobind/stl/tuple.h>

#include "bindings.h"
#include "core/errors.h"
#include "data.h"
#include "export/exported_function.h"
#include "ir/dispatch.h"
#include "ops/whole.h"

namespace surefit::python {
namespace {

using Operation = WholeAttrs::Operation;
using NamedType =
    std::tuple<std::string, Shape, std::string, std::optional<std::vector<std::string>>>;

std::vector<std::string> export_function(const std::string& path, const std::string& name,
                                         const TensorFunction& function,
                                         const std::vector<NamedType>& inputs,
                                         const nb::typed<nb::list, nb::str>& output_names,
                                         const MaybeEncoding& encoding) {
  // The exporter tries other sizes after an InputError.
  const auto call = [traced = borrowed_function(function)](const Tensors& arguments) {
    try {
      return traced(arguments);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      fail("{}", nb::str(error.value()).c_str());
    }
  };
  exporting::ExportedFunction exported{
      name, call, {}, [&] { return nb::cast<std::vector<std::string>>(output_names); }};
  for (const auto& [input, shape, dtype, categories] : inputs)
    exported.inputs.push_back({input, {shape, parse_dtype(dtype)}, categories});
  return exporting::export_function(std::move(exported), encoding ? encoding->shared : nullptr,
                                    path);
}

}  // namespace

void bind_export(nb::module_& m) {
  m.def("export_onnx", &export_function, "path"_a, "name"_a, "function"_a, "inputs"_a,
        "output_names"_a, "encoding"_a.none(),
        "Each input is a name, a shape with -1 for a size that varies, a dtype, and its categories "
        "if it takes strings. `function` may fill `output_names`. Returns what a caller of the "
        "file must still do.");
  nb::enum_<Operation>(m, "Whole")
      .value("CUMULATIVE_SUM", Operation::CumulativeSum)
      .value("ARGSORT", Operation::ArgSort)
      .value("BILINEAR_RESIZE", Operation::BilinearResize)
      .value("LAYER_NORMALIZATION", Operation::LayerNormalization);
  m.def("stays_whole", &stays_whole, "x"_a, "Whether `x` belongs to a trace for export.");
  m.def(
      "whole",
      [](Operation operation, const Tensors& inputs, const Shape& shape, int axis, double epsilon) {
        const DType dtype = operation == Operation::ArgSort ? DType::Int32 : inputs.at(0).dtype();
        return invoke(kWhole, inputs, WholeAttrs{operation, {shape, dtype}, axis, epsilon});
      },
      "operation"_a, "inputs"_a, "shape"_a, "axis"_a = 0, "epsilon"_a = 0.0);
}

}  // namespace surefit::python
