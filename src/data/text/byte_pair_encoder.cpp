#include "data/text/byte_pair_encoder.h"

#include <utf8proc.h>

#include <functional>
#include <queue>
#include <string>
#include <utility>

#include "data/text/string_index.h"

namespace surefit {
namespace {

enum class RunKind { Letters, Digits, Space, Signs };

struct FirstCharacter {
  RunKind kind;
  std::size_t size;
};

FirstCharacter first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                     std::ssize(text), &code);
  if (size <= 0) return {RunKind::Signs, 1};
  const auto is_between = [&](utf8proc_category_t first, utf8proc_category_t last) {
    return utf8proc_category(code) >= first && utf8proc_category(code) <= last;
  };
  const bool is_space = (code >= '\t' && code <= '\r') || code == 0x85 ||
                        is_between(UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
  return {is_space                                                 ? RunKind::Space
          : is_between(UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO) ? RunKind::Letters
          : is_between(UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO) ? RunKind::Digits
                                                                   : RunKind::Signs,
          static_cast<std::size_t>(size)};
}

std::size_t first_word_size(std::string_view text) {
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(ending)) return ending.size();
  }
  std::size_t end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
  const RunKind kind = first_character(text.substr(end)).kind;
  std::size_t last = 0;
  while (end < text.size()) {
    const FirstCharacter next = first_character(text.substr(end));
    if (next.kind != kind) break;
    last = std::exchange(end, end + next.size);
  }
  // White space leaves its last character to what follows.
  return kind == RunKind::Space && end < text.size() && last > 0 ? last : end;
}

}  // namespace

std::string_view take_byte_pair_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.empty() ? 0 : first_word_size(text));
  text.remove_prefix(word.size());
  return word;
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && first_character(text).kind == RunKind::Space)
    text.remove_prefix(first_character(text).size);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto [kind, size] = first_character(text.substr(at));
    at += size;
    if (kind != RunKind::Space) kept = at;
  }
  return text.substr(0, kept);
}

BytePairEncoder::BytePairEncoder(const WordPieces& pieces) {
  const StringIndex ids(pieces.vocabulary);
  // The vocabulary writes a byte as its Latin-1 character if that is visible, and the other bytes
  // as the characters from U+0100 on.
  utf8proc_int32_t stand_in = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    std::array<utf8proc_uint8_t, 4> utf8{};
    const auto size = utf8proc_encode_char(is_visible ? byte : stand_in++, utf8.data());
    byte_ids_[byte] = ids.find(std::string(utf8.begin(), utf8.begin() + size));
  }
  std::int32_t rank = 0;
  for (const std::string& merge : pieces.merges) {
    const std::string left = merge.substr(0, merge.find(' '));
    const std::string right = merge.substr(left.size() + 1);
    merges_[key(ids.find(left), ids.find(right))] = {rank++, ids.find(left + right)};
  }
}

void BytePairEncoder::append_ids(std::string_view word, std::vector<std::int32_t>& ids) const {
  // A linked list. A piece that has been joined to the one before it has the id -1.
  struct Piece {
    std::int32_t id;
    std::int64_t before, after;
  };
  std::vector<Piece> pieces;
  for (const unsigned char byte : word) {
    const std::int64_t at = std::ssize(pieces);
    if (byte_ids_[byte] >= 0) pieces.push_back({byte_ids_[byte], at - 1, at + 1});
  }
  const auto merge_at = [&](std::int64_t at) -> const Merge* {
    if (at < 0 || pieces[at].id < 0 || pieces[at].after == std::ssize(pieces)) return nullptr;
    const auto found = merges_.find(key(pieces[at].id, pieces[pieces[at].after].id));
    return found == merges_.end() ? nullptr : &found->second;
  };
  using Candidate = std::pair<std::int32_t, std::int64_t>;  // A merge's rank, and its place.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  const auto consider = [&](std::int64_t at) {
    if (const Merge* merge = merge_at(at)) queue.emplace(merge->rank, at);
  };
  for (std::int64_t at = 0; at < std::ssize(pieces); ++at) consider(at);
  while (!queue.empty()) {
    const auto [rank, at] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank) continue;  // An earlier one took a piece of it.
    Piece& right = pieces[pieces[at].after];
    pieces[at].id = merge->id;
    pieces[at].after = right.after;
    right.id = -1;
    if (right.after < std::ssize(pieces)) pieces[right.after].before = at;
    consider(pieces[at].before);
    consider(at);
  }
  for (const Piece& piece : pieces) {
    if (piece.id >= 0) ids.push_back(piece.id);
  }
}

}  // namespace surefit
