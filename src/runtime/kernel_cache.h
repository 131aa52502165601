#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace surefit {

/// Compiled kernels on disk, one file each. Any number of processes may share a folder: a file
/// appears whole or not at all, and one that is damaged counts as missing and is written again.
class KernelCache {
 public:
  explicit KernelCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// `kernels` in SUREFIT_CACHE_DIR, or else in $XDG_CACHE_HOME/surefit or ~/.cache/surefit.
  static std::filesystem::path default_folder();

  /// `key` is everything that the binary depends on. It is stored too, and compared in full.
  std::optional<std::string> find(const std::string& key) const;
  /// Whether it could be written.
  bool store(const std::string& key, const std::string& binary) const;

  /// Removes the least recently used files, if there are more than `bytes` of them, down to half.
  void trim(std::uintmax_t bytes) const;

  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path path_for(const std::string& key) const;

  std::filesystem::path folder_;
};

/// What one run notes for later ones. It lives among the kernels, to be trimmed and deleted with
/// them.
inline KernelCache run_notes() { return KernelCache(KernelCache::default_folder()); }

}  // namespace surefit
