#pragma once

#include "bindings.h"

namespace surefit::python {

/// A Poll for a thread that does not hold the GIL: it throws what a signal's handler raises.
void check_signals();

void bind_data(nb::module_& m);

}  // namespace surefit::python
