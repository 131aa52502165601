#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace surefit {

/// A folder of files that appear together or not at all. They are written into a hidden folder,
/// which then takes the place of any that was at the path. A folder that cannot be swapped, such as
/// a mount point or the working folder, gets the finished files one by one, in the order of
/// `names`.
class AtomicFolder {
 public:
  /// Throws InputError if no folder can be written there, or if one is there that holds anything
  /// but `names`. So constructing one checks a path.
  AtomicFolder(std::string path, std::vector<std::string> names);
  ~AtomicFolder();
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;

  /// Where to write one of `names`. Those that are not written are gone after `commit`.
  std::string path_of(const std::string& name) const { return staging_ / name; }
  /// Throws Error, as when the disk is full.
  void commit();

 private:
  /// The name of the first entry in the target that is not one of `names`, or an empty text.
  std::string foreign_entry() const;
  bool stage_in(const std::filesystem::path& folder);
  bool swap();

  std::string path_;  ///< As the user spelled it.
  std::vector<std::string> names_;
  std::filesystem::path target_;
  std::filesystem::path staging_;
};

}  // namespace surefit
