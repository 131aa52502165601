#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/text/byte_pair_encoder.h"
#include "data/text/string_index.h"
#include "io/word_pieces.h"

namespace surefit {

/// Gives the ids that transformers' BertTokenizer or RobertaTokenizer gives. For one thread at a
/// time.
class WordPieceTokenizer {
 public:
  /// A word of more characters is unknown.
  static constexpr std::int64_t kLongestWord = 100;

  explicit WordPieceTokenizer(std::shared_ptr<const WordPieces> pieces);

  /// [CLS], the text's pieces and [SEP], cut to at most `length` ids, which is at least 2. They
  /// last until the next call.
  const std::vector<std::int32_t>& ids(std::string_view text, std::int64_t length);
  /// Whether the last text was cut.
  bool was_cut() const { return was_cut_; }

 private:
  /// Strings with ids, of which the longest at the start of a text is wanted.
  class Prefixes {
   public:
    struct Match {
      std::int32_t id = -1;
      std::size_t size = 0;  ///< 0 if there is none.
    };
    /// A later id for the same string replaces the earlier.
    void add(std::string_view text, std::int32_t id);
    Match longest(std::string_view text) const;
    bool empty() const { return ids_.empty(); }
    bool may_start_with(char byte) const { return starts_[static_cast<unsigned char>(byte)]; }

   private:
    StringIndex strings_;
    std::vector<std::int32_t> ids_;
    std::bitset<256> starts_;
    std::size_t longest_ = 0;
  };
  using Step = void (WordPieceTokenizer::*)(std::string_view);

  /// Adds the ids of the `tokens` in the text, and gives what lies between them to `between`.
  void split_at(const Prefixes& tokens, std::string_view text, Step between);
  void add_raw(std::string_view text);
  void add_normalized(std::string_view text);
  void add_word(std::string_view word);
  void add_byte_pairs(std::string_view text);

  std::shared_ptr<const WordPieces> pieces_;
  std::int32_t unknown_;
  std::int32_t start_;
  std::int32_t separator_;
  Prefixes raw_tokens_;
  Prefixes normalized_tokens_;
  Prefixes first_pieces_;
  Prefixes later_pieces_;                      ///< Without their "##".
  std::optional<BytePairEncoder> byte_pairs_;  ///< In place of those two.

  std::string normalized_;
  std::vector<std::int32_t> ids_;
  std::size_t enough_ = 0;  ///< Once there are this many ids, the rest of the text cannot matter.
  bool was_cut_ = false;
};

}  // namespace surefit
