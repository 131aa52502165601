#pragma once

// Samples to predict from that lie in memory. They go through the readers of files.

#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "io/table/converted_table.h"

namespace surefit {

/// `table` names its columns. Throws if `encoding` is null, or not that of a table or of texts.
Dataset open_rows(std::shared_ptr<const ConvertedTable> table, const SharedEncoding& encoding,
                  DataOptions options);

/// The name to give a column of texts for `open_rows`. Throws unless the Encoding has one column.
std::string only_column_of(const SharedEncoding& encoding);

/// As the public ImageInput.
struct ImageSource {
  std::string path;
  std::string bytes;
  Tensor pixels;
};

/// Throws if `encoding` is null, or not that of images.
Dataset open_images(std::vector<ImageSource> images, const SharedEncoding& encoding);

}  // namespace surefit
