#pragma once

#include <memory>

#include "bindings.h"
#include "data/batch_source.h"

namespace surefit::python {

/// The batches of an object like `Source` in surefit/_protocols.py, which must outlive the result.
std::shared_ptr<BatchSource> borrowed_source(nb::handle source);

void bind_sources(nb::module_& m);

}  // namespace surefit::python
