#pragma once

#include <string>

#include "data/reader.h"

namespace surefit {

/// Whether `path` is an image, or a folder in which most of a few files, at any depth, are images.
bool is_image_folder(const std::string& path);

/// One folder of image files for each class, as uint8 [height, width, channels]. A request
/// that is not labelled may also name a folder of loose images, or one image.
OpenedReader open_image_folder(const ReadRequest& request);

}  // namespace surefit
