#include "backend/cuda/library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "core/errors.h"

namespace surefit::cuda {
namespace {

namespace fs = std::filesystem;

/// The entries of `folder` whose names start with `prefix`.
std::vector<fs::path> entries(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename().string().starts_with(prefix)) found.push_back(entry.path());
  }
  return found;
}

/// Where pip puts NVIDIA's packages if it installed this code, which is then in
/// site-packages/surefit or site-packages/surefit/bin. No environment need be active.
std::vector<fs::path> packages_beside_this_code() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&entries), &info) == 0) return {};
  std::error_code error;
  for (const fs::path& file :
       {fs::path(info.dli_fname), fs::read_symlink("/proc/self/exe", error)}) {
    fs::path package = file.parent_path();
    if (package.filename() == "bin") package = package.parent_path();
    if (package.filename() == "surefit") return entries(package.parent_path() / "nvidia", "");
  }
  return {};
}

/// The folders to look in. An empty one stands for the system's loader.
std::vector<fs::path> search_path() {
  std::vector<fs::path> folders;
  if (const char* given = std::getenv("SUREFIT_CUDA_PATH"); given != nullptr && *given != '\0') {
    std::istringstream list(given);
    for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);
    return folders;
  }
  folders.emplace_back();
  for (const fs::path& package : packages_beside_this_code()) folders.push_back(package / "lib");
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"}) {
    const char* root = std::getenv(variable);
    if (root == nullptr || *root == '\0') continue;
    folders.insert(folders.end(), {fs::path(root) / "lib64", fs::path(root) / "lib"});
    for (const fs::path& python : entries(fs::path(root) / "lib", "python3")) {
      for (const fs::path& package : entries(python / "site-packages/nvidia", ""))
        folders.push_back(package / "lib");
    }
  }
  for (const fs::path& toolkit : entries("/usr/local", "cuda"))
    folders.push_back(toolkit / "lib64");
  return folders;
}

}  // namespace

bool Library::try_open(const std::string& path) {
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  path_ = path;
  if (handle_ == nullptr) reason_ = dlerror();
  return handle_ != nullptr;
}

Library::Library(std::string_view what, const std::vector<std::string>& names,
                 std::string_view remedy) {
  std::string broken;
  for (const std::string& name : names) {
    for (const fs::path& folder : search_path()) {
      std::error_code error;
      if (!folder.empty() && !fs::exists(folder / name, error)) continue;
      if (!try_open(folder / name)) {
        if (!reason_.starts_with(name + ": cannot open")) broken = reason_;
        continue;
      }
      // NVRTC opens this by its name alone, which finds it only if it is loaded already.
      if (!folder.empty() && name.starts_with("libnvrtc")) {
        for (const fs::path& builtins : entries(folder, "libnvrtc-builtins.so."))
          dlopen(builtins.c_str(), RTLD_NOW);
      }
      return;
    }
  }
  if (!broken.empty()) fail<DeviceError>("{} could not be loaded: {}. {}", what, broken, remedy);
  fail<DeviceError>("{} is missing: found no {}. {}, or name its folder in SUREFIT_CUDA_PATH", what,
                    fmt::join(names, " or "), remedy);
}

Library Library::from_system(std::string_view what, const std::string& name,
                             std::string_view remedy) {
  Library library;
  if (!library.try_open(name)) fail<DeviceError>("{} ({}). {}", what, library.reason_, remedy);
  return library;
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr)
    fail<DeviceError>("{} is too old: it has no {}. Surefit needs CUDA 12 or later", path_, name);
  return address;
}

}  // namespace surefit::cuda
