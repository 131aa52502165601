#pragma once

#include <filesystem>

namespace surefit {

/// If the folder has the events of an earlier run, moves them and that run's report, profile and
/// timeline into a new folder "earlier-N" inside it, which TensorBoard shows as a run of its own.
/// Nothing else is touched. Throws std::filesystem::filesystem_error.
void set_earlier_records_aside(const std::filesystem::path& folder);

}  // namespace surefit
