#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace surefit {

/// Splits UTF-8 text into words of letters, marks, digits and inner apostrophes, case-folded and in
/// NFC. A Chinese character or a kana is a word of its own. Invalid bytes separate words.
///
/// Saved vocabularies depend on these rules.
class Tokenizer {
 public:
  /// A longer word is cut.
  static constexpr std::size_t kMaxTokenBytes = 100;

  /// Calls `visit(token)` for each. A token lasts until the next.
  template <class Visit>
  void for_each(std::string_view text, const Visit& visit) {
    start(text);
    for (std::string_view token = next(); !token.empty(); token = next()) visit(token);
  }

 private:
  void start(std::string_view text);
  /// Empty at the end.
  std::string_view next();
  std::string_view next_unicode();

  std::string text_;  // With ASCII in lower case, and zeros after its end.
  std::size_t size_ = 0;
  std::size_t at_ = 0;
  std::string token_;
};

/// `text` in NFC. It is returned as it is if it is invalid or has more than 1,000 bytes.
std::string composed(std::string_view text);
/// The same, case-folded, with one kind of apostrophe and without invisible characters.
std::string folded(std::string_view text);
/// The same, with variants such as full-width letters made plain. For telling look-alikes.
std::string simplified(std::string_view text);

bool is_ascii(std::string_view text);

}  // namespace surefit
