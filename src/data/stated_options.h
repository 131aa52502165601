#pragma once

// Every option that a user states is obeyed or refused. See docs/data.md.

#include <cstdint>
#include <optional>
#include <vector>

#include "data/dataset.h"

namespace surefit {

/// What the user asked for, without what the command takes from the model. An option is stated if
/// it is not its default. Those of text stand apart, since their defaults may be stated too.
struct StatedOptions {
  static StatedOptions of(const DataOptions& options);

  DataOptions options{};
  std::optional<TextForm> text_form{};
  std::optional<std::int64_t> vocabulary_size{};
  std::optional<std::int64_t> text_length{};
};

/// Throws if the labels would be an input. Gives `encoding`, which may be null, with what can be
/// changed without learning anything anew: the column of the labels, that of BERT's text, the
/// length of ids, and the height and width of images.
SharedEncoding amended(const SharedEncoding& encoding, const StatedOptions& stated, Format format);

/// Throws if an option applies to none of the `sets`, which were opened together, or disagrees with
/// their Encoding. `given` is the one that they were asked to be read by, and may be null.
void require_obeyed(const StatedOptions& stated, const std::vector<Dataset>& sets,
                    const SharedEncoding& given);

}  // namespace surefit
