#include "ir/literal.h"

#include "core/dtypes.h"
#include "core/tensor_impl.h"

namespace surefit {

Literal literal_of(const Tensor& x) {
  return visit_element(x.dtype(), [&]<class T>(T) -> Literal {
    const Held<T> value = *static_cast<const T*>(x.data());  // NOLINT(*-signed-char-misuse)
    if constexpr (std::is_integral_v<T>) return {static_cast<double>(value), value};
    return {.real = static_cast<double>(value)};
  });
}

Tensor scalar_of(const Literal& literal, DType dtype) {
  return visit_element(dtype, [&]<class T>(T value) {
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(dtype == DType::Bool ? literal.integer != 0 : literal.integer);
    } else {
      value = static_cast<T>(static_cast<Held<T>>(literal.real));
    }
    return Tensor::from_bytes(&value, sizeof value, {}, dtype);
  });
}

}  // namespace surefit
