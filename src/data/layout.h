#pragma once

// What lies at a path: its format, and where its training, validation and test sets are.

#include <functional>
#include <map>
#include <string>

#include "data/reader.h"

namespace surefit {

enum class Role { Train, Validation, Test };

struct Located {
  std::string path;
  Format format;
  std::function<OpenedReader(const ReadRequest&)> open;
};

/// Whether `path` is for `load_data` or `load_array`: IDX, .npy or .npz, or nothing at all.
bool holds_arrays(const std::string& path);

/// The sets in a folder, or a file as the training set. Never empty: it throws instead. With
/// `siblings`, a file named like train.csv brings the val.csv and test.csv beside it. Sets that are
/// `labelled` may be tables that list the folder's images.
std::map<Role, Located> locate_sets(const std::string& path, bool siblings, bool labelled = true);

/// Whether the training set at `path` is a folder of images, or a table that lists images.
bool holds_images(const std::string& path, const DataOptions& options);

}  // namespace surefit
