#pragma once

// HDF5 files of plain arrays, in memory. The library never touches the disk.

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1a\n";
constexpr std::size_t kMaxHdf5Depth = 128;
constexpr std::size_t kMaxHdf5Objects = 200000;

/// Datasets by their path from the root, such as "layers/dense/vars/0".
using Datasets = std::map<std::string, Tensor>;

/// Every dataset, floats as float32 and integers as int64. Errors call the file `name`.
///
/// Refuses whatever could lead to another file or to a plug-in: links other than hard ones, and
/// external, virtual or chunked storage. Sizes are held against the file's before memory is taken.
Datasets read_hdf5(std::string_view image, const std::string& name);

/// The attribute "name" of each group that has one as text, by the group's path. It refuses the
/// same links and depths.
std::map<std::string, std::string> read_hdf5_names(std::string_view image, const std::string& name);

/// A group whose datasets are called "0", "1" and so on.
struct Hdf5Group {
  std::string path;
  std::string name;  ///< The value of its attribute "name".
  Tensors datasets;  ///< On the CPU.
};

/// The bytes of a file with these groups. The same groups give the same bytes.
std::string write_hdf5(const std::vector<Hdf5Group>& groups);

}  // namespace surefit
