#pragma once

// How BERT's tokenizer sees characters. The rules are those of Hugging Face's `tokenizers`.

#include <string>
#include <string_view>

#include "io/word_pieces.h"

namespace surefit {

/// Takes out control characters and invalid bytes, makes every kind of space ' ', and as `rules`
/// say sets Chinese characters apart, strips accents and lower-cases. The result is valid UTF-8.
void normalize_for_bert(std::string_view text, const WordPieces& rules, std::string& result);

/// Takes the first word, or mark of punctuation, off a normalized text. Empty if there is none.
std::string_view take_bert_word(std::string_view& text);

}  // namespace surefit
