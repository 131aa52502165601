#include "data/image/image_folder.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <optional>

#include "core/errors.h"
#include "data/class_folders.h"
#include "data/fallible_reader.h"
#include "data/image/common_shape.h"
#include "io/random_access_file.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

bool is_named_as_readable(std::string_view path) {
  constexpr std::array<std::string_view, 8> kRead{"bmp",  "gif", "jfif", "jpe",
                                                  "jpeg", "jpg", "png",  "webp"};
  return std::ranges::find(kRead, extension_of(path)) != kRead.end();
}

bool starts_as_image(const std::string& path) {
  return !image_format(first_bytes(path, kImageSignatureBytes)).empty();
}

// A file that is named as an image counts whatever it holds, so that it is not lost in silence.
bool is_image(const std::string& path) {
  constexpr std::array<std::string_view, 12> kOthers{"avif", "dcm", "heic", "heif", "jp2", "jxl",
                                                     "pbm",  "pgm", "ppm",  "tga",  "tif", "tiff"};
  return is_named_as_readable(path) ||
         std::find(kOthers.begin(), kOthers.end(), extension_of(path)) != kOthers.end() ||
         starts_as_image(path);
}

// Calls `use` with the file's bytes, and puts its name before any error.
template <class Use>
auto with_image_file(std::string path, FileStamp listed, const Use& use) {
  const RandomAccessFile file(std::move(path));
  require_unchanged(file.path(), listed, file.stamp());
  if (file.size() > kMaxImageFileBytes) {
    fail("{}: too large: expected an image of at most {} bytes", file.path(), kMaxImageFileBytes);
  }
  const auto bytes = std::make_unique_for_overwrite<char[]>(file.size());
  file.read(0, bytes.get(), file.size());
  try {
    return use(std::string_view(bytes.get(), file.size()));
  } catch (const InputError& error) {
    fail("{}: {}", file.path(), error.what());
  }
}

class ImageFolderReader final : public FallibleReader {
 public:
  ImageFolderReader(const ReadRequest& request, std::vector<Finding>& findings)
      : labelled_(request.labelled) {
    std::error_code error;
    const fs::path path = fs::absolute(request.path, error);  // The working folder may change.
    const bool is_one_file = fs::is_regular_file(path, error);
    if (is_one_file && labelled_) {
      fail("{}: expected a folder of images for each class, got one image", request.path);
    }
    root_ = (is_one_file ? path.parent_path() : path) / "";
    files_ = std::make_shared<ClassFolders>(request, "images", is_image);
    findings = files_->findings();
    if (request.options.on_bad_sample == OnBadSample::Fail) refuse_other_formats();
    shape_ = common_shape(
        request, size(), [&](std::int64_t sample) { return header(sample); }, findings);
    pixels_ = common_pixel_rules(
        request, size(), [&](std::int64_t sample) { return bits(sample); }, findings);
  }

  Encoding encoding() const {
    Encoding learnt = image_encoding(shape_, files_->classes());
    learnt.pixels = pixels_;
    return learnt;
  }

  std::int64_t size() const override { return files_->size(); }

  std::vector<TensorType> types() const override { return image_types(shape_, labelled_); }

  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    with_image_file(root_ + origin(sample), files_->stamp(sample), [&](std::string_view bytes) {
      decode_image(bytes, shape_, reinterpret_cast<std::uint8_t*>(arrays[0]), pixels_);
    });
    write_label(sample, arrays);
  }

  bool read_filled(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    std::memset(arrays[0], 0, shape_.bytes());
    write_label(sample, arrays);
    return false;
  }

  std::string origin(std::int64_t sample) const override { return files_->origin(sample); }

  std::optional<std::int32_t> known_class(std::int64_t sample) const override {
    return labelled_ ? std::optional(files_->label(sample)) : std::nullopt;
  }

  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override {
    const auto copy = std::make_shared<ImageFolderReader>(*this);
    copy->pixels_ = encoding.pixels;
    return copy;
  }

 private:
  ImageHeader header(std::int64_t sample) const {
    return with_image_file(root_ + origin(sample), files_->stamp(sample), read_image_header);
  }

  // Files that are named as JPEG are not opened for this, as they are most of all large sets.
  int bits(std::int64_t sample) const {
    const std::string path = root_ + origin(sample), extension = extension_of(path);
    if (extension == "jpg" || extension == "jpeg") return 0;
    if (!starts_as_sixteen_bit(first_bytes(path, kImageDepthBytes))) return 0;
    return with_image_file(path, files_->stamp(sample), bits_in_use);
  }

  // Where the name gives it away, the error comes now and not in the middle of an epoch.
  void refuse_other_formats() const {
    for (std::int64_t sample = 0; sample < size(); ++sample) {
      const std::string name = origin(sample);
      if (!is_named_as_readable(name) && !extension_of(name).empty()) header(sample);
    }
  }

  void write_label(std::int64_t sample, std::span<std::byte* const> arrays) const {
    if (!labelled_) return;
    const std::int32_t label = files_->label(sample);
    std::memcpy(arrays[1], &label, sizeof label);
  }

  bool labelled_;
  std::string root_;
  std::shared_ptr<const ClassFolders> files_;
  ImageShape shape_;
  PixelRules pixels_;
};

}  // namespace

bool is_image_folder(const std::string& path) {
  if (starts_as_image(path)) return true;
  const std::vector<std::string> files = some_files(path);
  return !files.empty() &&
         2 * std::count_if(files.begin(), files.end(), is_image) >= std::ssize(files);
}

OpenedReader open_image_folder(const ReadRequest& request) {
  require_image_encoding(request);
  return open_fallible<ImageFolderReader>(request);
}

}  // namespace surefit
