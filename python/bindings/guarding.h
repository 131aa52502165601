#pragma once

// What connects a Keras model to the guards. It is the property `guarding` of a loop's listener.

#include "bindings.h"
#include "diagnostics/guards/guards.h"
#include "diagnostics/guards/pass_guards.h"

namespace surefit::python {

/// These need the GIL, but their results do not.
GuardContext guard_context(nb::handle listener);
PassGuards pass_guards(nb::handle listener);

void bind_guarding(nb::module_& m);

}  // namespace surefit::python
