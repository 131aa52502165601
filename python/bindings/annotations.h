#pragma once

// The build generates python/surefit/_engine.pyi from the bindings' signatures and docstrings.
// These types give a parameter a more exact annotation there than `object` or a bare `Callable`.

#include <nanobind/nanobind.h>

#include <algorithm>
#include <cstddef>

namespace surefit::python {

namespace nb = nanobind;

template <std::size_t kSize>
struct Spelling {
  constexpr Spelling(const char (&given)[kSize]) { std::copy_n(given, kSize, text); }
  char text[kSize]{};
};

/// Any Python object, which is annotated as `kType`. Nothing checks that at run time.
template <Spelling kType>
struct Annotated : nb::handle {
  // NOLINTNEXTLINE(readability-identifier-naming): nanobind looks for this name.
  static constexpr auto Name = nb::detail::const_name(kType.text);
  using nb::handle::handle;
  Annotated(nb::handle object) : nb::handle(object) {}
};

using Operands = Annotated<"collections.abc.Sequence[object]">;
using TensorList = Annotated<"list[Tensor]">;
using TensorFunction = nb::typed<nb::callable, Operands(TensorList)>;
using ShapeTuple = nb::typed<nb::tuple, Annotated<"int, ...">>;
/// Each item is a shape and a dtype.
using TypeList = nb::typed<nb::list, Annotated<"tuple[tuple[int, ...], str]">>;

}  // namespace surefit::python
