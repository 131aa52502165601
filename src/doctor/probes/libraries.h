#pragma once

#include "doctor/probes/python.h"

namespace surefit::doctor {

/// Adds CUDA's libraries and tools as a plain program would find them, and to each framework that
/// is built for CUDA, the libraries as it would. `loaded_driver` is the folder from which libcuda
/// was really loaded, if it was. Needs `snapshot.packages` and `snapshot.driver`.
void probe_libraries(const Host& host, const PythonFolders& python, const Text& loaded_driver,
                     Snapshot& snapshot);

}  // namespace surefit::doctor
