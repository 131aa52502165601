// Tensors for other libraries, by the DLPack protocol.

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "core/tensor_impl.h"

namespace surefit::python {
namespace {

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const std::string_view name = to_string(dtype);
  const Code code = dtype == DType::Bool       ? Code::Bool
                    : dtype == DType::BFloat16 ? Code::Bfloat
                    : is_floating(dtype)       ? Code::Float
                    : name.starts_with("uint") ? Code::UInt
                                               : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

}  // namespace

void bind_dlpack(nb::module_& m) {
  m.def("dlpack_view", [](const Tensor& x) {
    require_readable(x);
    synchronize(x.device());
    const std::vector<std::size_t> shape(x.shape().begin(), x.shape().end());
    const int kind = x.device().is_gpu() ? nb::device::cuda::value : nb::device::cpu::value;
    return nb::ndarray<nb::ro>(x.data(), shape.size(), shape.data(),
                               nb::cast(x, nb::rv_policy::copy), nullptr, dlpack_type(x.dtype()),
                               kind, x.device().index());
  });
}

}  // namespace surefit::python
