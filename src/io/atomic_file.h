#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace surefit {

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  bool open() const { return number_ >= 0; }

 private:
  int number_;
};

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
  Descriptor file_;
};

/// Makes the entries of a folder survive a power cut. Returns false, with errno set, on failure.
bool sync_folder(const std::filesystem::path& folder);

}  // namespace surefit
