#include "data/table/image_list.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "data/class_folders.h"
#include "data/fallible_reader.h"
#include "data/image/common_shape.h"
#include "io/random_access_file.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 6> kImageExtensions{"jpg",  "jpeg", "png",
                                                           "webp", "bmp",  "gif"};

bool is_plain_file(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

/// The table's folder, the folders in it, and the working folder. Of those in it, the ones that are
/// named like the table come first, so that train.csv and test.csv each find their own 1.jpg.
std::vector<std::string> folders_to_search(const std::string& table) {
  constexpr std::size_t kMostFolders = 1000;
  std::error_code error;
  const fs::path own = fs::absolute(table, error).parent_path();
  const std::string stem = fs::path(table).stem().stem();  // Also of train.csv.gz.
  std::vector<std::pair<bool, std::string>> inner;
  for (fs::directory_iterator entry(own, error), end; entry != end && inner.size() < kMostFolders;
       entry.increment(error)) {
    if (!entry->is_directory(error)) continue;
    const std::string name = entry->path().filename();
    const bool is_alike = name.find(stem) != name.npos || stem.find(name) != stem.npos;
    inner.emplace_back(!is_alike, entry->path() / "");
  }
  std::ranges::sort(inner);
  std::vector<std::string> folders{own / ""};
  for (auto& [is_unlike, folder] : inner) folders.push_back(std::move(folder));
  folders.push_back(fs::current_path(error) / "");
  return folders;
}

/// Where most of the first cells' files are.
std::optional<ImagePaths> search_images(TableFile& file, std::size_t column) {
  std::vector<std::string> extensions{""};
  if (!names_images(file, column)) extensions = {"", ".jpg", ".jpeg", ".png"};
  const std::vector<std::string> cells = file.first_cells(column);
  std::optional<ImagePaths> best;
  std::int64_t most = 0;
  for (const std::string& folder : folders_to_search(file.path())) {
    for (const std::string& extension : extensions) {
      const ImagePaths paths{folder, extension};
      const std::int64_t found = std::ranges::count_if(
          cells, [&](const std::string& cell) { return is_plain_file(paths.path_of(cell)); });
      if (found > most) best = paths;
      most = std::max(most, found);
      if (most == std::ssize(cells)) return best;
    }
  }
  return best;
}

class ImageListReader final : public FallibleReader {
 public:
  ImageListReader(const ReadRequest& request, std::vector<Finding>& findings,
                  const OpenedReader& rows, ImagePaths paths)
      : rows_(rows.reader), encoding_(*rows.encoding), paths_(std::move(paths)) {
    findings = rows.findings;
    Ints listed;
    for (std::int64_t sample = 0; sample < size(); ++sample) {
      if (!rows_->is_readable(sample)) continue;
      listed.push_back(sample);
      if (request.options.on_bad_sample == OnBadSample::Fail && !is_plain_file(path(sample))) {
        fail("{}: lists {}, but there is no file {}; correct it, or pass --on-bad-sample skip",
             request.path, in_quotes(origin(sample)), in_quotes(path(sample)));
      }
    }
    const auto header = [&](std::int64_t i) { return with_file(listed[i], read_image_header); };
    const auto bits = [&](std::int64_t i) {
      return starts_as_sixteen_bit(first_bytes(path(listed[i]), kImageDepthBytes))
                 ? with_file(listed[i], bits_in_use)
                 : 0;
    };
    shape_ = common_shape(request, std::ssize(listed), header, findings);
    encoding_.image = {shape_.height, shape_.width, shape_.channels};
    encoding_.pixels = common_pixel_rules(request, std::ssize(listed), bits, findings);
  }

  const Encoding& encoding() const { return encoding_; }
  std::int64_t size() const override { return rows_->size(); }

  std::vector<TensorType> types() const override {
    std::vector<TensorType> types = rows_->types();
    types[0] = image_types(shape_, false)[0];
    return types;
  }

  void read(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    if (!rows_->is_readable(sample)) {
      read_filled(sample, arrays);
      return;
    }
    rows_->read(sample, arrays);
    with_file(sample, [&](std::string_view bytes) {
      decode_image(bytes, shape_, reinterpret_cast<std::uint8_t*>(arrays[0]), encoding_.pixels);
    });
  }

  bool read_filled(std::int64_t sample, std::span<std::byte* const> arrays) const override {
    rows_->read(sample, arrays);
    std::memset(arrays[0], 0, shape_.bytes());
    return false;
  }

  std::string origin(std::int64_t sample) const override { return rows_->origin(sample); }
  bool is_readable(std::int64_t sample) const override { return rows_->is_readable(sample); }
  NamedCells ids(std::int64_t sample) const override { return rows_->ids(sample); }
  std::optional<std::int32_t> known_class(std::int64_t sample) const override {
    return rows_->known_class(sample);
  }

  std::shared_ptr<const Reader> rescaled(const Encoding& encoding) const override {
    const auto copy = std::make_shared<ImageListReader>(*this);
    copy->encoding_.pixels = encoding.pixels;
    return copy;
  }

 private:
  std::string path(std::int64_t sample) const { return paths_.path_of(origin(sample)); }

  // Calls `use` with the file's bytes, and puts its name before any error.
  template <class Use>
  std::invoke_result_t<Use, std::string_view> with_file(std::int64_t sample, Use use) const {
    const std::string bytes = read_image_file(path(sample));
    try {
      return use(bytes);
    } catch (const InputError& error) {
      fail("{}: {}", path(sample), error.what());
    }
  }

  std::shared_ptr<const Reader> rows_;
  Encoding encoding_;
  ImagePaths paths_;
  ImageShape shape_;
};

}  // namespace

std::string ImagePaths::path_of(std::string_view cell) const {
  std::string name(cell);
  std::ranges::replace(name, '\\', '/');  // As Windows writes paths.
  return (name.starts_with('/') ? name : folder + name) + extension;
}

bool names_images(TableFile& file, std::size_t column) {
  const std::vector<std::string> cells = file.first_cells(column);
  const auto is_image = [](const std::string& cell) {
    return std::ranges::count(kImageExtensions, extension_of(cell)) > 0 &&
           cell.find("://") == cell.npos;
  };
  return std::ranges::count_if(cells, is_image) * 2 > std::ssize(cells);
}

std::optional<ImageColumn> find_image_column(TableFile& file, const std::set<std::size_t>& unread) {
  for (std::size_t column = 0; column < file.names().size(); ++column) {
    if (unread.contains(column) || !names_images(file, column)) continue;
    if (const auto paths = search_images(file, column)) return ImageColumn{column, *paths};
  }
  return std::nullopt;
}

ImagePaths locate_images(TableFile& file, std::size_t column) {
  if (const auto paths = search_images(file, column)) return *paths;
  const std::vector<std::string> cells = file.first_cells(column);
  fail(
      "{}: column {} should name image files, but {} is not beside the table, in a folder beside "
      "it, or in the working folder; move the table there, or give whole paths",
      file.path(), in_quotes(file.names()[column]), in_quotes(cells.empty() ? "" : cells[0]));
}

OpenedReader open_listed_images(const ReadRequest& request, const OpenedReader& rows,
                                const ImagePaths& paths) {
  return open_fallible<ImageListReader>(request, rows, paths);
}

std::string read_image_file(const std::string& path) {
  const RandomAccessFile file(path);
  if (file.size() > kMaxImageFileBytes)
    fail("{}: too large: expected an image of at most {} bytes", path, kMaxImageFileBytes);
  std::string bytes(file.size(), '\0');
  file.read(0, bytes.data(), bytes.size());
  return bytes;
}

}  // namespace surefit
