#pragma once

// What becomes of a model's Encoding in an ONNX file. See docs/deploying.md.

#include <map>
#include <string>
#include <vector>

#include "export/exported_function.h"

namespace surefit::exporting {

/// Gives a model of a table an input for each column, and one of standardized arrays its scaling.
/// Returns sentences that say what is left to the caller.
std::vector<std::string> add_preprocessing(ExportedFunction& exported, const Encoding& encoding);

std::map<std::string, std::string> metadata_of(const Encoding& encoding);

}  // namespace surefit::exporting
