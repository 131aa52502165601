#pragma once

// What a BERT or RoBERTa tokenizer consists of, and the files of a Hugging Face folder that state
// it.

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "surefit/finding.h"

namespace surefit {

class Json;

struct WordPieces {
  static constexpr std::int32_t kMostTokens = 4'000'000;
  static constexpr std::size_t kMostWholeTokens = 100'000;
  static constexpr std::size_t kLongestWholeToken = 1000;  ///< In bytes.

  enum Role { Unknown, Separator, Padding, Start, Mask };
  static constexpr std::array kRoleKeys{"unk_token", "sep_token", "pad_token", "cls_token",
                                        "mask_token"};

  /// A token that is found in a text before that is split into words, such as "[MASK]".
  struct Whole {
    std::string text;
    std::int32_t id = 0;
    bool special = true;
    bool normalized = false;   ///< Whether it is looked for after cleaning and lower-casing.
    bool strips_left = false;  ///< Whether it takes the white space before it.
    bool strips_right = false;

    bool operator==(const Whole&) const = default;
  };

  /// The tokens by id. One that continues a word starts with "##". If a token repeats, its last id
  /// counts.
  std::vector<std::string> vocabulary{};
  std::vector<Whole> whole{};  ///< By rising id, which may lie past the vocabulary.
  /// The special tokens, by Role. All but the mask token are also in `whole`.
  std::array<std::string, 5> roles{"[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
  bool lower_case = true;
  bool strip_accents = true;
  bool split_chinese = true;
  bool keep_end = false;  ///< Whether a long text loses its start instead.

  /// RoBERTa's byte-pair encoding, in which the vocabulary spells bytes and nothing is normalized.
  bool is_byte_pairs = false;
  std::vector<std::string> merges{};  ///< Each is "left right". Earlier ones go first.
  bool add_prefix_space = false;

  std::int32_t id_of(Role role) const;
  /// One more than the highest id.
  std::int32_t size() const;
  bool operator==(const WordPieces&) const = default;
};

struct TokenizerFiles {
  WordPieces pieces;
  std::int64_t max_length = 0;  ///< 0 if the files state none.
  std::vector<Finding> findings{};
};

bool has_tokenizer_files(const std::string& folder);
/// Reads vocab.txt, or vocab.json and merges.txt, or else the vocabulary in tokenizer.json, with
/// the settings of tokenizer_config.json, special_tokens_map.json and added_tokens.json if they are
/// there. Refuses any setting in those, in tokenizer.json or in config.json by which other ids
/// would result.
TokenizerFiles read_tokenizer_files(const std::string& folder);

/// The name and the contents of each file that a folder needs to state the tokenizer.
std::map<std::string, std::string> tokenizer_file_texts(const WordPieces& pieces,
                                                        std::int64_t max_length);

/// The same as one JSON object, for an Encoding.
std::string word_pieces_json(const WordPieces& pieces);
WordPieces parse_word_pieces(const Json& object);

}  // namespace surefit
