#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/tally.h"
#include "data/text/string_index.h"
#include "data/text/tokenizer.h"
#include "data/text/word_piece.h"
#include "io/encoding.h"
#include "surefit/finding.h"

namespace surefit {

constexpr std::int32_t kUnknownId = 1;
constexpr std::int32_t kFirstTokenId = 2;

/// Throws if the options are beyond the limits, or have no room for `tokens` tokens.
void check_text_options(const TextOptions& options, std::size_t tokens = 0);

/// `tokenizer`, completed by the names of the columns and by the classes of `learnt`.
Encoding with_tokenizer(Encoding learnt, std::string text_column, const Encoding& tokenizer);

/// Finds the commonest tokens in bounded memory. Counts are exact until there are more different
/// tokens than it can hold. Then it forgets the rarer half.
class TokenCounter {
 public:
  static constexpr std::int32_t kCapacity = 1 << 20;

  /// It holds `capacity` tokens, or four times the vocabulary if that is more.
  explicit TokenCounter(const TextOptions& options, std::int32_t capacity = kCapacity);

  void count(std::string_view text);
  /// The commonest first, and of equals the one that appeared first.
  std::vector<std::string> vocabulary() const;

 private:
  std::vector<std::int32_t> commonest(std::int32_t count) const;
  void forget_rare();

  std::int32_t wanted_;
  std::int32_t capacity_;
  Tokenizer tokenizer_;
  StringIndex tokens_;
  std::vector<std::int64_t> counts_;
};

/// Turns texts into the ids that a sample needs.
class TextEncoder {
 public:
  TextEncoder(const ColumnEncoding& column, const Encoding& encoding);

  /// They last until the next call. `origin` is what a finding calls the text.
  const std::vector<std::int32_t>& ids(std::string_view text, std::string_view origin = {});
  /// Says how many of the texts at `path` were cut, and how many have no known word.
  void report(const std::string& path, std::vector<Finding>& findings) const;

 private:
  const std::vector<std::int32_t>& word_ids(std::string_view text);

  TextOptions options_;
  Tokenizer tokenizer_;
  StringIndex tokens_;
  std::vector<std::int32_t> ids_;
  std::optional<WordPieceTokenizer> word_pieces_;
  std::int64_t texts_ = 0;
  std::int64_t cut_ = 0;
  std::int32_t unknown_id_ = kUnknownId;
  Tally unknown_;
};

}  // namespace surefit
