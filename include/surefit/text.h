#pragma once

// Words, and pretrained vectors for them. See docs/text.md.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

/// The tokens that the data readers find in UTF-8 text: its words, case-folded and in NFC. Chinese
/// and Japanese are split into characters.
std::vector<std::string> tokenize(std::string_view text);

struct WordVectorOptions {
  std::int64_t vocabulary_size = 0;  ///< The rows of the result. 0 means the tokens and two more.
  std::uint64_t seed = 0;
};

struct WordVectors {
  /// float32 [vocabulary_size, dim], the weight of an Embedding. Row 0, the padding, is zeros, and
  /// row i + 2 belongs to token i. Rows that the file does not give are uniform in [-0.05, 0.05).
  Tensor embeddings;
  std::int64_t found = 0;  ///< How many of the tokens the file has.
};

/// Reads the vectors of `tokens` from a text file of word2vec, fastText or GloVe, gzipped or not.
/// Memory does not grow with the file. A token that it lacks takes the vector of the first word
/// that differs only in case or in Unicode composition.
WordVectors read_word_vectors(const std::string& path, const std::vector<std::string>& tokens,
                              const WordVectorOptions& options = {});

}  // namespace surefit
