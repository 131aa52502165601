#pragma once

// The text format of word2vec, fastText and GloVe: a word and its numbers on each line, under an
// optional line that counts the words and the numbers.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/stream.h"

namespace surefit {

class WordVectorFile {
 public:
  static constexpr std::size_t kMaxDimension = 16'384;
  static constexpr std::size_t kMaxLineBytes = 1 << 20;

  /// Reads as far as the first vector. `stream` must outlive this.
  explicit WordVectorFile(InputStream& stream);

  std::size_t dimension() const { return dimension_; }

  /// Moves to the next line, and returns its word, which need not be valid UTF-8. Numbers are
  /// parsed only on request, since a model wants few of a file's words.
  std::optional<std::string_view> next_word();
  /// Parses that line's `dimension()` numbers. Returns false, and leaves `vector` alone, if the
  /// line is that of a phrase which only starts with the word.
  bool read_vector(std::span<float> vector) const;

 private:
  bool next_line();
  void check_end() const;

  InputStream& stream_;
  std::string buffer_;
  std::size_t at_ = 0;
  bool ended_ = false;
  std::string_view line_;
  std::int64_t line_number_ = 0;
  bool unfinished_ = false;  // Whether the line has no line end.
  bool pending_ = true;      // Whether `next_word` has yet to return the line.
  std::size_t dimension_ = 0;
  std::optional<std::uint64_t> announced_words_;
  std::uint64_t words_ = 0;
};

}  // namespace surefit
