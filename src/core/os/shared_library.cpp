#include "core/os/shared_library.h"

#include <dlfcn.h>
#include <link.h>

namespace surefit::os {
namespace {

int flags_for(SharedLibrary::Mode mode) {
  using Mode = SharedLibrary::Mode;
  if (mode == Mode::Lazy) return RTLD_LAZY | RTLD_LOCAL;
  if (mode == Mode::Global) return RTLD_NOW | RTLD_GLOBAL;
  return RTLD_NOW | RTLD_LOCAL | (mode == Mode::IfLoaded ? RTLD_NOLOAD : 0);
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name, Mode mode)
    : handle_(dlopen(name.c_str(), flags_for(mode))) {}

void* SharedLibrary::symbol(const char* name) const { return dlsym(handle_, name); }

std::string last_loader_error() {
  const char* reason = dlerror();
  return reason != nullptr ? reason : "";
}

void* global_symbol(const char* name) { return dlsym(RTLD_DEFAULT, name); }

std::filesystem::path library_holding(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::filesystem::path file_of_this_code() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&flags_for), &info, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  // A program has no name there, and dladdr's is only argv[0].
  if (object != nullptr && *object->l_name != '\0') return object->l_name;
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error);
}

std::vector<std::filesystem::path> loaded_libraries() {
  using Paths = std::vector<std::filesystem::path>;
  Paths paths;
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
    if (*object->dlpi_name != '\0') static_cast<Paths*>(found)->emplace_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
  return paths;
}

}  // namespace surefit::os
