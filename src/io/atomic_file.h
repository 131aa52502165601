#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/os/file.h"

namespace surefit {

/// A file that appears whole or not at all. Until `commit` returns, whatever was at the path is
/// untouched; once it has, the new contents survive a power cut. Without `commit` nothing is left.
///
/// A symbolic link is followed, and a file that is replaced keeps its permissions.
class AtomicFile {
 public:
  /// Throws InputError if no file can be written there, so constructing one checks a path.
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  /// These throw Error, as when the disk is full.
  void write(std::string_view bytes);
  void commit();

  /// A new hidden name for something that is being written.
  static std::string temporary_name();
  /// Whether a file of this name was being written by a process that was killed.
  static bool is_leftover(std::string_view name);

 private:
  [[noreturn]] void give_up() const;

  std::string path_;  ///< As the user spelled it.
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  bool named_ = false;  ///< Whether `temporary_` exists.
  os::File file_;
};

}  // namespace surefit
