#pragma once

#include "data/reader.h"

namespace surefit {

/// A folder of .txt files, one for each sample: in a folder for each class, or anywhere in it if
/// they are not labelled. See docs/text.md.
OpenedReader open_text_folder(const ReadRequest& given);

}  // namespace surefit
