#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "formats/stream.h"

namespace surefit {

enum class Split { Train, Test };
enum class Part { Inputs, Labels };

/// A folder or an .npz file of arrays whose names say what they hold, such as
/// "train-images-idx3-ubyte.gz" or "y_test.npy". Other entries are passed over.
class ArraySet {
 public:
  /// Reads names only. Throws unless there is a split, and each has inputs and, if the set is to be
  /// `labelled`, labels.
  explicit ArraySet(std::string path, bool labelled = true);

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
