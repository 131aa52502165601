#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/word_pieces.h"

namespace surefit {

/// Takes the next word, as GPT-2 and RoBERTa split a text: a run of letters, of digits or of other
/// signs with the space before it, the end of an English contraction, or white space.
std::string_view take_byte_pair_word(std::string_view& text);

/// Without the Unicode white space at its start, or at its end.
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

/// Spells a word in bytes, and then joins neighbours in the order of the tokenizer's merges.
class BytePairEncoder {
 public:
  explicit BytePairEncoder(const WordPieces& pieces);

  void append_ids(std::string_view word, std::vector<std::int32_t>& ids) const;

 private:
  struct Merge {
    std::int32_t rank;
    std::int32_t id;
  };

  static std::int64_t key(std::int32_t left, std::int32_t right) {
    return std::int64_t{left} << 32 | right;
  }

  std::array<std::int32_t, 256> byte_ids_{};  ///< -1 for a byte that the vocabulary lacks.
  std::unordered_map<std::int64_t, Merge> merges_;
};

}  // namespace surefit
