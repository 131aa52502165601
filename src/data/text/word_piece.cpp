#include "data/text/word_piece.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "data/text/bert_characters.h"

namespace surefit {

void WordPieceTokenizer::Prefixes::add(std::string_view text, std::int32_t id) {
  if (text.empty()) return;
  const std::int32_t number = strings_.add(text);
  ids_.resize(strings_.size());
  ids_[number] = id;
  starts_.set(static_cast<unsigned char>(text[0]));
  longest_ = std::max(longest_, text.size());
}

WordPieceTokenizer::Prefixes::Match WordPieceTokenizer::Prefixes::longest(
    std::string_view text) const {
  for (std::size_t size = std::min(text.size(), longest_); size > 0; --size) {
    if (const std::int32_t number = strings_.find(text.substr(0, size)); number >= 0)
      return {ids_[number], size};
  }
  return {};
}

WordPieceTokenizer::WordPieceTokenizer(std::shared_ptr<const WordPieces> pieces)
    : pieces_(std::move(pieces)),
      unknown_(pieces_->id_of(WordPieces::Unknown)),
      start_(pieces_->id_of(WordPieces::Start)),
      separator_(pieces_->id_of(WordPieces::Separator)) {
  if (pieces_->is_byte_pairs) byte_pairs_.emplace(*pieces_);
  for (std::int32_t id = 0; !byte_pairs_ && id < std::ssize(pieces_->vocabulary); ++id) {
    const std::string_view piece = pieces_->vocabulary[id];
    if (piece.starts_with("##")) {
      later_pieces_.add(piece.substr(2), id);
    } else {
      first_pieces_.add(piece, id);
    }
  }
  for (const WordPieces::Whole& token : pieces_->whole) {
    normalized_ = token.text;
    if (token.normalized && !byte_pairs_) normalize_for_bert(token.text, *pieces_, normalized_);
    (token.normalized ? normalized_tokens_ : raw_tokens_).add(normalized_, token.id);
  }
}

const std::vector<std::int32_t>& WordPieceTokenizer::ids(std::string_view text,
                                                         std::int64_t length) {
  enough_ = pieces_->keep_end ? std::numeric_limits<std::size_t>::max() : length;
  ids_ = {start_};
  split_at(raw_tokens_, text, &WordPieceTokenizer::add_raw);
  const std::int64_t excess = std::ssize(ids_) + 1 - length;
  was_cut_ = excess > 0;
  if (was_cut_) {
    const auto first = pieces_->keep_end ? ids_.begin() + 1 : ids_.end() - excess;
    ids_.erase(first, first + excess);
  }
  ids_.push_back(separator_);
  return ids_;
}

void WordPieceTokenizer::split_at(const Prefixes& tokens, std::string_view text, Step between) {
  for (std::size_t at = 0; !tokens.empty() && at < text.size();) {
    const auto [id, size] =
        tokens.may_start_with(text[at]) ? tokens.longest(text.substr(at)) : Prefixes::Match();
    if (size == 0) {
      ++at;
      continue;
    }
    const auto token = std::ranges::lower_bound(pieces_->whole, id, {}, &WordPieces::Whole::id);
    const std::string_view before = text.substr(0, at);
    (this->*between)(token->strips_left ? without_trailing_space(before) : before);
    ids_.push_back(id);
    text.remove_prefix(std::exchange(at, 0) + size);
    if (token->strips_right) text = without_leading_space(text);
  }
  (this->*between)(text);
}

void WordPieceTokenizer::add_raw(std::string_view text) {
  if (byte_pairs_) return split_at(normalized_tokens_, text, &WordPieceTokenizer::add_byte_pairs);
  normalize_for_bert(text, *pieces_, normalized_);
  split_at(normalized_tokens_, normalized_, &WordPieceTokenizer::add_normalized);
}

void WordPieceTokenizer::add_normalized(std::string_view text) {
  while (ids_.size() < enough_) {
    const std::string_view word = take_bert_word(text);
    if (word.empty()) break;
    add_word(word);
  }
}

void WordPieceTokenizer::add_byte_pairs(std::string_view text) {
  if (pieces_->add_prefix_space && !text.empty() && text[0] != ' ') {
    normalized_.assign(1, ' ').append(text);
    text = normalized_;
  }
  while (ids_.size() < enough_ && !text.empty())
    byte_pairs_.value().append_ids(take_byte_pair_word(text), ids_);
}

// A word of which any part is unknown is unknown as a whole.
void WordPieceTokenizer::add_word(std::string_view word) {
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  const std::size_t first = ids_.size();
  bool known = std::ssize(word) <= kLongestWord ||
               std::ranges::count_if(word, starts_character) <= kLongestWord;
  while (known && !word.empty()) {
    const auto [id, size] = (ids_.size() == first ? first_pieces_ : later_pieces_).longest(word);
    ids_.push_back(id);
    word.remove_prefix(size);
    known = size > 0;
  }
  if (known) return;
  ids_.resize(first);
  ids_.push_back(unknown_);
}

}  // namespace surefit
