#pragma once

// Libraries that are opened at run time, and the files of the code that is loaded.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace surefit::os {

/// A handle on a shared library, which is never closed.
class SharedLibrary {
 public:
  enum class Mode : std::uint8_t {
    Private,   ///< Fails at once if a symbol is missing, and hides its own from other libraries.
    Global,    ///< Libraries that are loaded later, such as its plug-ins, can use its symbols.
    Lazy,      ///< A missing function fails only when it is called.
    IfLoaded,  ///< Opens it only if the process has loaded it already.
  };

  SharedLibrary() = default;
  /// A name without a folder is looked for by the system's loader. If this fails, `is_open` is
  /// false and `last_loader_error` says why.
  explicit SharedLibrary(const std::string& name, Mode mode = Mode::Private);

  bool is_open() const { return handle_ != nullptr; }
  /// Null if it has no such symbol.
  void* symbol(const char* name) const;

 private:
  void* handle_ = nullptr;
};

/// Why this thread last failed to open a library or to find a symbol. Asking clears it.
std::string last_loader_error();

/// Looks in the program and in every global library. Null if none has the symbol.
void* global_symbol(const char* name);

/// The library that holds `address`, as the loader names it. Empty if there is none.
std::filesystem::path library_holding(const void* address);
/// The program, or the Python extension, that Surefit is linked into.
std::filesystem::path file_of_this_code();
/// The shared libraries that the process has loaded.
std::vector<std::filesystem::path> loaded_libraries();

}  // namespace surefit::os
