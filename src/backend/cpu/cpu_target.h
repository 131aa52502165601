#pragma once

#include "compiler/target.h"

namespace surefit::cpu {

const Target& cpu_target();

}  // namespace surefit::cpu
