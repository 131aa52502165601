#pragma once

// The index of a folder that holds one folder of files for each class.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/reader.h"
#include "io/file_stamp.h"

namespace surefit {

/// Whether a file holds a sample, given its whole path.
using SampleTest = std::function<bool(const std::string& path)>;

/// Classes are numbered, and files listed, in the order of their names' bytes, as in Keras. A
/// class's folder may have folders within it, and links are followed. A file costs its name and
/// 13 bytes. A class's name is its folder's, with escapes for bytes that are not UTF-8.
class ClassFolders {
 public:
  /// Lists the files under `request.path` that pass `is_sample`. Messages call them `noun`, such as
  /// "images". The classes are those of the request's Encoding if it has one, and a folder that is
  /// not among them is an error. If the request is not labelled, the folders' names mean nothing
  /// and files may lie loose, or the path may name one. Throws if there is no sample.
  ClassFolders(const ReadRequest& request, std::string_view noun, const SampleTest& is_sample);

  std::int64_t size() const { return static_cast<std::int64_t>(files_.size()); }
  const std::vector<std::string>& classes() const { return classes_; }
  /// What was passed over, classes without samples, and a training set of one class.
  const std::vector<Finding>& findings() const { return findings_; }

  /// -1 if the request is not labelled.
  std::int32_t label(std::int64_t sample) const { return folders_[files_[sample].folder].label; }
  /// The path within the folder, such as "cat/001.jpg".
  std::string origin(std::int64_t sample) const;
  std::string path(std::int64_t sample) const { return root_ + origin(sample); }
  /// Of the file when it was listed.
  FileStamp stamp(std::int64_t sample) const { return files_[sample].stamp; }

 private:
  class Lister;
  struct Folder {
    std::string path;  // Within the root. Empty, or with a final slash.
    std::int32_t label;
  };
  struct File {
    std::uint32_t folder;
    std::uint32_t name;  // Where it starts in `names_`.
    FileStamp stamp;
  };

  std::string root_;  // With a final slash.
  std::vector<std::string> classes_;
  std::vector<Folder> folders_;
  std::vector<File> files_;
  std::string names_;  // Each ends with a zero byte.
  std::vector<Finding> findings_;
};

/// Whether a file or folder is hidden, or one that operating systems leave behind.
bool is_stray_name(std::string_view name);

/// What follows the last dot of a file's name, in lower case.
std::string extension_of(std::string_view path);

/// The paths of a few files from each of the first folders under `path`, and of a few loose ones,
/// without strays: enough to tell what kind of data it holds. Never throws.
std::vector<std::string> some_files(const std::string& path);

}  // namespace surefit
