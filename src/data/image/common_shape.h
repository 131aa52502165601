#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "data/reader.h"
#include "io/image/image.h"

namespace surefit {

/// The shape that all of a set's images are given: that of the request's Encoding, or else of its
/// options, with what is open taken from up to 64 images spread over the set. A camera's photos are
/// made smaller. Says so if it is not those images' own. `header_of` may throw an InputError.
ImageShape common_shape(const ReadRequest& request, std::int64_t images,
                        const std::function<ImageHeader(std::int64_t)>& header_of,
                        std::vector<Finding>& findings);

/// The rules of the request's Encoding, or else those that suit all of the set's 16-bit images.
/// `bits_of` gives an image's `bits_in_use`, on any thread, and may throw an InputError.
PixelRules common_pixel_rules(const ReadRequest& request, std::int64_t images,
                              const std::function<int(std::int64_t)>& bits_of,
                              std::vector<Finding>& findings);

/// Throws unless images can be given this shape.
void check_wanted_shape(const ImageShape& shape, const std::string& path);

/// Throws if the request has an Encoding that was not learnt from images.
void require_image_encoding(const ReadRequest& request);

/// Of a set whose samples are an image and a class.
Encoding image_encoding(const ImageShape& shape, std::vector<std::string> classes = {},
                        std::string label = "");
std::vector<TensorType> image_types(const ImageShape& shape, bool labelled);

}  // namespace surefit
