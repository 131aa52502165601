#pragma once

// What NVIDIA's libraries say of the cards. Either may crash or hang, so these are the work of a
// Child, and report as they go. Neither makes a context, and neither needs NVIDIA's headers.

#include <string>

#include "core/os/shared_library.h"
#include "doctor/snapshot.h"

namespace surefit::doctor {

/// Reports `driver`, `gpus` and, as the only one of `libraries`, the libcuda that was loaded.
void ask_cuda(const std::string& library);
/// Reports `driver`, `gpus` and `gpu_count`.
void ask_nvml(const std::string& library);

/// A library whose functions return 0 for success. Any of them may be missing in an old driver.
class StatusLibrary {
 public:
  static constexpr int kMissing = -1;

  explicit StatusLibrary(const std::string& name) : library_(name, os::SharedLibrary::Mode::Lazy) {}

  bool loaded() const { return library_.is_open(); }
  void* symbol(const char* name) const { return library_.symbol(name); }

  template <class... Arguments>
  int status(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(symbol(name));
    return function == nullptr ? kMissing : function(arguments...);
  }
  /// What the function writes through its last argument.
  template <class T, class... Arguments>
  std::optional<T> get(const char* name, Arguments... arguments) const {
    T value{};
    return status(name, arguments..., &value) == 0 ? std::optional(value) : std::nullopt;
  }

 private:
  os::SharedLibrary library_;
};

/// "12.4" for 12040.
inline std::string cuda_version_name(int number) {
  return std::to_string(number / 1000) + "." + std::to_string(number % 1000 / 10);
}

}  // namespace surefit::doctor
