// The one function that `core` needs of the back ends, which the fuzzers are built without.

#include <stdexcept>

#include "core/device.h"

namespace surefit {

DeviceMemory& memory_of(Device /*device*/) { throw std::logic_error("a parser used a device"); }

}  // namespace surefit
