#include "data/image/common_shape.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/errors.h"
#include "core/thread_pool.h"

namespace surefit {
namespace {

constexpr std::int64_t kImagesLookedAt = 64;
/// Images of more pixels than a full HD screen's are taken for a camera's photos.
constexpr std::int64_t kMostPixelsKept = std::int64_t{1} << 21;
constexpr std::int64_t kPhotoSide = 256;  ///< The shorter one.

std::vector<ImageHeader> some_headers(const ReadRequest& request, std::int64_t images,
                                      const std::function<ImageHeader(std::int64_t)>& header_of) {
  std::vector<ImageHeader> headers;
  std::string problem;
  const auto look_at = [&](std::int64_t image) {
    try {
      headers.push_back(header_of(image));
    } catch (const InputError& error) {
      if (request.options.on_bad_sample == OnBadSample::Fail) throw;
      if (problem.empty()) problem = error.what();
    }
  };
  const std::int64_t count = std::min(images, kImagesLookedAt);
  for (std::int64_t i = 0; i < count; ++i) look_at(i * images / count);
  for (std::int64_t image = 0; headers.empty() && image < images; ++image) look_at(image);
  if (headers.empty() && !request.encoding) {
    fail("{}: no image can be read; the first is {}", request.path, problem);
  }
  return headers;
}

// The commonest of `key`'s values; of several that are as common, the middle one.
template <class Key>
auto commonest(const std::vector<ImageHeader>& headers, const Key& key) {
  using Value = decltype(key(ImageShape{}));
  std::map<Value, int> counts;
  int most = 0;
  for (const ImageHeader& header : headers) most = std::max(most, ++counts[key(header.shape)]);
  std::vector<Value> values;
  for (const auto& [value, count] : counts) {
    if (count == most) values.push_back(value);
  }
  return values[values.size() / 2];
}

std::pair<std::int64_t, std::int64_t> default_size(const std::vector<ImageHeader>& headers) {
  const auto [height, width] =
      commonest(headers, [](const ImageShape& own) { return std::pair(own.height, own.width); });
  const std::int64_t shorter = std::min(height, width);
  if (height * width <= kMostPixelsKept || shorter <= kPhotoSide) return {height, width};
  return {height * kPhotoSide / shorter, width * kPhotoSide / shorter};
}

std::string describe(const ImageShape& shape) {
  return to_string(image_types(shape, false)[0].shape);
}

void report_changes(const std::string& path, const std::vector<ImageHeader>& headers,
                    const ImageShape& shape, bool chosen, std::vector<Finding>& findings) {
  const auto differs = [&](const ImageHeader& header) { return header.shape != shape; };
  if (const auto other = std::find_if(headers.begin(), headers.end(), differs);
      other != headers.end()) {
    findings.push_back(
        {.id = "images-converted",
         .message = fmt::format("{}: images are read as {}; {} of {} looked at are converted from "
                                "another height, width or number of channels, such as {}",
                                path, describe(shape), std::count_if(other, headers.end(), differs),
                                headers.size(), describe(other->shape)),
         .fix = chosen ? "Choose another size with --image-size." : ""});
  }
}

void report_dropped_alpha(const ReadRequest& request, const std::vector<ImageHeader>& headers,
                          std::vector<Finding>& findings) {
  const Encoding* known = request.encoding.get();
  const auto has_alpha = [](const ImageHeader& header) { return header.shape.channels == 4; };
  if (known == nullptr || !known->pixels.truncates || known->image.channels == 4 ||
      std::ranges::none_of(headers, has_alpha)) {
    return;
  }
  findings.push_back(
      {"alpha-dropped", Severity::Warning,
       fmt::format("{}: some images may be transparent, but the model was trained on colours "
                   "without their alpha, by which a drawing can be all black",
                   request.path),
       "Save the images with a background, or train the model on with --relearn."});
}

// A bad image counts as none. Reading it reports it.
std::vector<std::uint8_t> depths_of(std::int64_t images, std::int64_t count,
                                    const std::function<int(std::int64_t)>& bits_of) {
  std::vector<std::uint8_t> depths(count);
  const std::int64_t tasks = std::min<std::int64_t>(count, 256);
  parallel_for(static_cast<int>(tasks), thread_count(), [&](int task) {
    for (std::int64_t i = count * task / tasks; i < count * (task + 1) / tasks; ++i) {
      try {
        depths[i] = bits_of(i * images / count);
      } catch (const InputError&) {
        continue;
      }
    }
  });
  std::erase(depths, 0);
  return depths;
}

}  // namespace

Encoding image_encoding(const ImageShape& shape, std::vector<std::string> classes,
                        std::string label) {
  return {.columns = {{.name = "image", .kind = ColumnEncoding::Kind::Image}},
          .label = std::move(label),
          .classes = std::move(classes),
          .image = {shape.height, shape.width, shape.channels}};
}

std::vector<TensorType> image_types(const ImageShape& shape, bool labelled) {
  std::vector<TensorType> types{{{shape.height, shape.width, shape.channels}, DType::UInt8}};
  if (labelled) types.push_back({{}, DType::Int32});
  return types;
}

void check_wanted_shape(const ImageShape& shape, const std::string& path) {
  if (shape.channels != 1 && shape.channels != 3 && shape.channels != 4) {
    fail("{}: images can be read with 1, 3 or 4 channels, but not {}", path, shape.channels);
  }
  check_image_size(shape.height, shape.width);
}

void require_image_encoding(const ReadRequest& request) {
  if (!request.encoding) return;
  const std::vector<ColumnEncoding>& columns = request.encoding->columns;
  if (columns.size() != 1 || columns[0].kind != ColumnEncoding::Kind::Image) {
    fail("{}: holds images, but the training set did not", request.path);
  }
}

ImageShape common_shape(const ReadRequest& request, std::int64_t images,
                        const std::function<ImageHeader(std::int64_t)>& header_of,
                        std::vector<Finding>& findings) {
  const ImageOptions& given = request.encoding ? request.encoding->image : request.options.image;
  ImageShape shape{given.height, given.width, given.channels};
  const std::vector<ImageHeader> headers = some_headers(request, images, header_of);
  if (!request.encoding) {
    const auto [height, width] = default_size(headers);
    if (shape.height == 0) shape.height = height;
    if (shape.width == 0) shape.width = width;
    if (shape.channels == 0) {
      shape.channels = commonest(headers, [](const ImageShape& own) { return own.channels; });
    }
  }
  check_wanted_shape(shape, request.path);
  report_dropped_alpha(request, headers, findings);
  report_changes(request.path, headers, shape, !request.encoding && given.height == 0, findings);
  return shape;
}

PixelRules common_pixel_rules(const ReadRequest& request, std::int64_t images,
                              const std::function<int(std::int64_t)>& bits_of,
                              std::vector<Finding>& findings) {
  PixelRules rules = request.encoding ? request.encoding->pixels : PixelRules();
  const std::int64_t count = request.encoding ? std::min(images, kImagesLookedAt) : images;
  const std::vector<std::uint8_t> depths = depths_of(images, count, bits_of);
  if (depths.empty()) return rules;
  const auto [least, most] = std::ranges::minmax(depths);
  if (!request.encoding) rules.bits = most;
  const int bits = rules.truncates ? 16 : rules.bits != 0 ? rules.bits : most;
  const bool is_uniform = least == bits && most == bits;
  findings.push_back(
      {.id = "images-16-bit",
       .severity = is_uniform && bits == 8 ? Severity::Info : Severity::Warning,
       .message = fmt::format(
           "{}: 16-bit images are read by the upper 8 bits of {}{}", request.path, bits,
           is_uniform      ? ", which is as many as they use"
           : least == most ? fmt::format(", though they use {}", most)
                           : fmt::format(", though they use from {} to {}", least, most)),
       .fix =
           is_uniform && bits == 8 ? "" : "If other bits matter, save the pixels as a .npy file."});
  return rules;
}

}  // namespace surefit
