#pragma once

#include "data/reader.h"

namespace surefit {

/// A CSV or TSV file, gzipped or not, or a pipe. See docs/tables.md. A sample is float32 [width],
/// unless its only column is text, which is as `TextForm` says. A label that is a number is a
/// float32 scalar.
OpenedReader open_table(const ReadRequest& request);

}  // namespace surefit
