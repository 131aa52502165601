#pragma once

#include "verify/samples.h"

namespace surefit::verify {

Samples sample_catch_up(const Kernel& kernel, Buffers& buffers, bool tf32, Coverage coverage);
Samples sample_put_rows(const Kernel& kernel, Buffers& buffers, bool tf32, Coverage coverage);

}  // namespace surefit::verify
