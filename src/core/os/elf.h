#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace surefit::os {

/// What a shared library or a program tells the dynamic loader.
struct DynamicSection {
  bool is_native = false;  ///< Whether it is for this machine. If not, the rest is empty.
  std::vector<std::string> needed{};
  std::string soname{};
  std::string rpath{};  ///< Empty if there is a RUNPATH, since the loader then ignores it.
  std::string runpath{};
};

/// Reads the file without loading it. Empty if it is no ELF file.
std::optional<DynamicSection> read_dynamic_section(const std::filesystem::path& path);

}  // namespace surefit::os
