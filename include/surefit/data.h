#pragma once

// Reading data. The format is detected, values are never rescaled, and uint8 stays uint8. Other
// types become the narrowest of int32 and int64 that holds them, or float32. A malformed file
// throws an InputError that names the file, the place and what was expected.

#include <optional>
#include <string>

#include "surefit/tensor.h"

namespace surefit {

/// Inputs and their labels, as CPU tensors with one sample in each row.
struct Samples {
  Tensor x;
  Tensor y;
};

struct DataSet {
  Samples train;
  std::optional<Samples> test;
};

/// Reads a training set, and the test set that lies beside it if there is one. `path` is
/// - a folder of IDX files named as MNIST's are, gzipped or not;
/// - an .npz file of x_train, y_train and optionally x_test, y_test;
/// - a folder of .npy files with those names.
///
/// If `test_path` is given, the test set is the one found there or, failing that, its training set.
DataSet load_data(const std::string& path, const std::string& test_path = "");

/// Reads one .npy or IDX file, gzipped or not.
Tensor load_array(const std::string& path);

}  // namespace surefit
