#pragma once

#include "bindings.h"
#include "surefit/dataset.h"

namespace surefit::python {

/// A Poll for a thread that does not hold the GIL: it throws what a signal's handler raises.
void check_signals();

struct EncodingHandle {
  SharedEncoding shared;
};
using MaybeEncoding = std::optional<EncodingHandle>;

MaybeEncoding handle_of(const SharedEncoding& shared);

/// Messages name files, whose names need not be UTF-8.
std::vector<Finding> with_text_messages(std::vector<Finding> findings);

void bind_data(nb::module_& m);
void bind_predicting(nb::module_& m);

}  // namespace surefit::python
