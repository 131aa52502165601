#pragma once

// A split learns the means and the standardization anew from the samples that it keeps. Other data
// that was opened before then has to be read by those, which needs no file to be parsed again.

#include "data/dataset.h"

namespace surefit {

/// `encoding` with the means of the reader's samples and, to `standardize`, their shifts and
/// scales.
Encoding with_numbers_of(const Reader& reader, Encoding encoding, bool standardize,
                         const Poll& poll = {});

/// `encoding` differs from the data's own only in its numbers and its pixel rules.
DatasetImpl rescaled(const DatasetImpl& data, const SharedEncoding& encoding);

/// The data with the numbers and the pixel rules of `expected`, which may be null, for a model that
/// was trained by that. It is left as it is, to be refused, if it differs in anything else or has
/// learnt a standardization that `expected` does not stem from.
Dataset scaled_to_match(const Dataset& data, const SharedEncoding& expected);

/// The data to train a model on whose Encoding is `trained`, which may be null. If the model was
/// trained on a part of this data, it goes on with that part's numbers.
Dataset scaled_to_continue(const Dataset& data, const SharedEncoding& trained);

/// The data to resume a run on whose checkpoint holds `saved`, which may be null. A run that began
/// with the numbers of all samples, or with truncated pixels, ends with those.
Dataset scaled_to_resume(const Dataset& data, const SharedEncoding& saved);

}  // namespace surefit
