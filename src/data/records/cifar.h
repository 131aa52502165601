#pragma once

// CIFAR's binary layouts, as uint8 [32, 32, 3].

#include <string>

#include "data/reader.h"

namespace surefit {

/// Whether `path` is one of CIFAR-10's or CIFAR-100's .bin files, or a folder that holds some.
bool is_cifar(const std::string& path);

/// The test set's file in a folder that has a training set too. Empty if there is none.
std::string cifar_test_file(const std::string& folder);

/// One file, or a folder's training set, or its test set if it has nothing else. CIFAR-100 gives
/// its fine labels, unless the options' label is "coarse".
OpenedReader open_cifar(const ReadRequest& request);

}  // namespace surefit
