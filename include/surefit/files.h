#pragma once

// Models in files. Surefit has no model format of its own: it reads and writes Keras's.

#include <string>

#include "surefit/model.h"

namespace surefit {

/// Loads a .keras file, with its weights and its optimizer's state. Or builds a model, with fresh
/// weights, from the text of Keras's `model.to_json()`, in which anything with a default may be
/// left out. If the file has a `compile_config`, that must name a loss, and the model is compiled
/// with it, unless `options.optimizer` is false.
///
/// A layer, option or value that Surefit lacks throws an InputError that names it and its place.
/// No code from the file is ever run.
Model load_model(const std::string& path, const LoadOptions& options = {});

}  // namespace surefit
