#pragma once

// Models for other runtimes. See docs/deploying.md.

#include <string>
#include <vector>

#include "surefit/model.h"

namespace surefit {

/// Writes the built model as an ONNX file, with as much of its Encoding as ONNX can hold. The batch
/// size may vary there, and so may any size that the model declares as kAnySize. The file appears
/// whole or not at all.
///
/// Returns sentences that say what a caller of that file must still do, such as resizing images.
/// Throws an InputError that names any layer and operation that cannot be exported.
std::vector<std::string> export_onnx(const Model& model, const std::string& path);

}  // namespace surefit
