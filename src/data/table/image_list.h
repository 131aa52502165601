#pragma once

// A table whose one input is a column of image files.

#include <optional>
#include <set>
#include <string>

#include "data/table/plan.h"
#include "data/table/table_file.h"

namespace surefit {

struct ImageColumn {
  std::size_t column;
  ImagePaths paths;
};

/// The first column, apart from those `unread`, whose first cells name image files that exist.
std::optional<ImageColumn> find_image_column(TableFile& file, const std::set<std::size_t>& unread);

/// Where the files of a column are. Throws if its first cells name none.
ImagePaths locate_images(TableFile& file, std::size_t column);

/// Whether most of the column's first cells end as the names of image files do.
bool names_images(TableFile& file, std::size_t column);

/// `rows` has the labels, and a cell of the image column as each sample's origin. Its Encoding has
/// the image's size and pixel rules only if that came with the request.
OpenedReader open_listed_images(const ReadRequest& request, const OpenedReader& rows,
                                const ImagePaths& paths);

/// Throws, naming the file, if it cannot be read or is too large for an image.
std::string read_image_file(const std::string& path);

}  // namespace surefit
