#pragma once

#include <cstddef>
#include <string>

#include "export/onnx_model.h"

namespace surefit::exporting {

constexpr int kOpset = 18;
/// A protobuf message holds under 2 GiB, and the graph needs some of that.
constexpr std::size_t kMostInlineBytes = 2'000'000'000;

/// Writes the file whole or not at all. If the constants take more than `most_inline_bytes`, the
/// large ones go to `path` + ".data", and that name is returned.
std::string write_onnx(const OnnxModel& model, const std::string& path,
                       std::size_t most_inline_bytes = kMostInlineBytes);

}  // namespace surefit::exporting
