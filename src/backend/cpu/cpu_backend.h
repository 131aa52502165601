#pragma once

#include "runtime/backend.h"
#include "surefit/device.h"

namespace surefit::cpu {

Backend& backend();

DeviceInfo describe();

}  // namespace surefit::cpu
