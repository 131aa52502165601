#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace surefit::cuda {

/// One of NVIDIA's shared libraries, opened at run time and never closed.
class Library {
 public:
  /// Opens the first of `names` that is found: in the folders of SUREFIT_CUDA_PATH if that is set;
  /// otherwise by the system's loader, in a toolkit, or in the active Python's NVIDIA packages.
  /// Throws DeviceError with `what`, the names, the loader's reason and `remedy`.
  Library(std::string_view what, const std::vector<std::string>& names, std::string_view remedy);
  /// By the system's loader alone, as the driver must be.
  static Library from_system(std::string_view what, const std::string& name,
                             std::string_view remedy);

  /// Throws DeviceError if the library lacks `name`.
  void* symbol(const char* name) const;

 private:
  Library() = default;
  bool try_open(const std::string& path);

  void* handle_ = nullptr;
  std::string path_;
  std::string reason_;
};

/// Declares a member that points to the library's function `name`, in a class with a member
/// `library` before it. NVIDIA's headers turn many names into those of their current versions.
#define SUREFIT_IMPORT(name) SUREFIT_IMPORT_EXPANDED(name)
#define SUREFIT_IMPORT_EXPANDED(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(#name))  // NOLINT

}  // namespace surefit::cuda
