#pragma once

// Where a model goes when training ends, so that no ending loses it. Only a finished model is ever
// written to --out.

#include <optional>
#include <string>

#include "commands.h"

namespace surefit::cli {

/// Saves a finished model at --out, if that is given. If it cannot, it saves a copy elsewhere and
/// throws an Error that says where.
void save_finished(const Model& model, const TrainArguments& arguments, Report& report);

/// Saves "model.LABEL.keras" for an --out of "model.keras", under a name that replaces nothing. It
/// tries the folder of --out, the run's, the working folder and the temporary one. The JSON object
/// gets the path under the label. Never throws: a failure is only noted.
std::optional<std::string> save_copy(const Model& model, const TrainArguments& arguments,
                                     const std::string& label, Report& report);

}  // namespace surefit::cli
