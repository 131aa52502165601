#pragma once

// The one exporter, which the C++ API, the command and the Keras backend all call.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "export/onnx_model.h"
#include "io/encoding.h"
#include "ir/trace.h"

namespace surefit::exporting {

struct ExportedInput {
  std::string name;
  TensorType type;  ///< With kAnySize for each axis that may vary.
  /// If there are any, the file takes strings. The function gets int64s: i + 1 for category i, and
  /// 0 for any other string.
  std::optional<std::vector<std::string>> categories{};
};

struct ExportedFunction {
  std::string name;
  TensorFunction function;
  std::vector<ExportedInput> inputs;
  /// It is asked once the function has been traced.
  std::function<std::vector<std::string>()> output_names;
};

OnnxModel to_onnx(const ExportedFunction& exported);

/// Writes the function, after as much of `encoding`, which may be null, as ONNX can hold. Returns
/// sentences that say what a caller must still do.
std::vector<std::string> export_function(ExportedFunction exported, const SharedEncoding& encoding,
                                         const std::string& path);

}  // namespace surefit::exporting
