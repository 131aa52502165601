#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "io/stream.h"

namespace surefit {

/// In lower case, without a last "gz". Copies of one data set differ in case, in punctuation and in
/// being gzipped; their words do not.
std::vector<std::string> name_words(const std::string& name);
/// The names in a folder. Those of folders end with a slash.
std::vector<std::string> folder_entries(const std::string& path);
/// The first few, for a message.
std::string describe_names(const std::vector<std::string>& names);

enum class Split { Train, Test };
enum class Part { Inputs, Labels };

/// A folder or an .npz file of arrays whose names say what they hold, such as
/// "train-images-idx3-ubyte.gz" or "y_test.npy". Other entries are passed over.
class ArraySet {
 public:
  /// Reads names only. Throws unless there is a split, and each has inputs and, if the set is to be
  /// `labelled`, labels.
  explicit ArraySet(std::string path, bool labelled = true);

  /// Whether any file in the folder is named as such an array.
  static bool names_any(const std::string& folder);

  void require_training_set() const;
  const std::string& name(Split split, Part part) const { return entries_.at({split, part}); }
  bool has(Split split) const { return entries_.contains({split, Part::Inputs}); }
  std::unique_ptr<InputStream> open(Split split, Part part) const;

 private:
  void add(const std::string& name);
  void require_pairs(bool labelled) const;

  std::string path_;
  bool zipped_;
  std::map<std::pair<Split, Part>, std::string> entries_;
};

}  // namespace surefit
