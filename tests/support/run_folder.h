#pragma once

#include "support/process.h"

namespace surefit::testing {

/// The names in a run's folder, sorted, without its profile, its report and TensorBoard's folders.
inline Words names_beside_records(const std::string& folder) {
  Words names = names_in(folder);
  for (const char* record : {"profile.json", "report.html", "train", "validation"})
    std::erase(names, record);
  return names;
}

}  // namespace surefit::testing
