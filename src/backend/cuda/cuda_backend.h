#pragma once

#include "compile/backend.h"
#include "surefit/device.h"

namespace surefit::cuda {

/// Opens the card on first use. Throws DeviceError, naming the cause, if it is not usable.
Backend& backend(int index);

/// The usable cards, found without making a context on any of them.
DeviceList list_gpus();

/// Whether the system shows an NVIDIA display or compute device, with or without a driver.
bool nvidia_hardware_present();

}  // namespace surefit::cuda
