#pragma once

#include "data/reader.h"

namespace surefit {

/// A CSV or TSV file, gzipped or not, a pipe, or the request's converted table. See docs/tables.md.
/// A sample is float32 [width], unless its only column is text, which is as `TextForm` says, or
/// names images. A label that is a number is a float32 scalar, and several are a vector.
OpenedReader open_table(const ReadRequest& request);

}  // namespace surefit
