#pragma once

#include <string>
#include <string_view>

namespace surefit {

enum class Severity { Info, Warning, Error };

/// "info", "warning" or "error".
std::string_view to_string(Severity severity);

/// Something that the user should know about a run or a machine.
struct Finding {
  std::string id;  ///< Stable and in kebab case, such as "gpu-unusable".
  Severity severity = Severity::Info;
  std::string message;  ///< What was found, with the evidence.
  std::string fix;
};

}  // namespace surefit
