#pragma once

// Tables that are not CSV: those that are read, and those for which the error says what to do.

#include <string>

#include "data/reader.h"

namespace surefit {

/// Whether a regular file is a workbook, JSON, Parquet or the like.
bool is_other_table(const std::string& path);

/// The request with its `converted` table, if the file is not CSV. Throws if it cannot be read.
ReadRequest with_converted_table(ReadRequest request);

OpenedReader open_any_table(const ReadRequest& request);

}  // namespace surefit
