#pragma once

// Which places of a table's sample hold what, so that a model can treat each kind in its own way.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/encoding.h"

namespace surefit {

/// Neighbouring places that come from one column, and hold one kind of value.
struct InputPart {
  enum class Kind {
    Number,  ///< On any scale. A date's trend is one too, with about the mean 0 and variance 1.
    Cycle,   ///< A date's sines and cosines.
    Flag,    ///< 1 for a missing value; or -1, 0 or 1 for "<5", "5" and ">5".
    OneHot,  ///< All zeros for a category that is missing or unknown.
    Index,   ///< A whole number below `size`, for an Embedding. 0 is missing, rare or unknown.
    Text,    ///< As `Encoding::text` says.
    Pixels,
  };

  Kind kind;
  std::size_t column;  ///< Among the Encoding's.
  std::int64_t start;
  std::int64_t width;
  std::int64_t size = 0;  ///< Of an Index: its Embedding's `input_dim`.
};

/// The parts in order, without gaps. Together they are the whole sample.
std::vector<InputPart> input_layout(const Encoding& encoding);

}  // namespace surefit
