#include "data/text/vocabulary.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/errors.h"

namespace surefit {

void check_text_options(const TextOptions& options, std::size_t tokens) {
  constexpr std::int64_t kMaxVocabulary = 4'000'000;
  constexpr std::int64_t kMaxLength = 1'000'000;
  const std::int64_t least =
      kFirstTokenId + static_cast<std::int64_t>(std::max<std::size_t>(tokens, 1));
  if (options.vocabulary_size < least || options.vocabulary_size > kMaxVocabulary) {
    fail("expected a vocabulary size of {} to {}, got {}", least, kMaxVocabulary,
         options.vocabulary_size);
  }
  if (options.length < 1 || options.length > kMaxLength) {
    fail("expected a text length of 1 to {} tokens, got {}", kMaxLength, options.length);
  }
}

Encoding with_tokenizer(Encoding learnt, std::string text_column, const Encoding& tokenizer) {
  learnt.columns = {{.name = std::move(text_column), .kind = ColumnEncoding::Kind::Text}};
  learnt.text = tokenizer.text;
  learnt.word_pieces = tokenizer.word_pieces;
  return learnt;
}

TokenCounter::TokenCounter(const TextOptions& options, std::int32_t capacity) {
  check_text_options(options);
  wanted_ = static_cast<std::int32_t>(options.vocabulary_size - kFirstTokenId);
  capacity_ = std::max(capacity, 4 * wanted_);
}

void TokenCounter::count(std::string_view text) {
  tokenizer_.for_each(text, [&](std::string_view token) {
    const std::int32_t number = tokens_.add(token);
    if (number < std::ssize(counts_)) {
      ++counts_[number];
      return;
    }
    counts_.push_back(1);
    if (tokens_.size() == capacity_) forget_rare();
  });
}

std::vector<std::int32_t> TokenCounter::commonest(std::int32_t count) const {
  std::vector<std::int32_t> numbers(counts_.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::stable_sort(numbers, [&](auto a, auto b) { return counts_[a] > counts_[b]; });
  numbers.resize(std::min(count, tokens_.size()));
  return numbers;
}

void TokenCounter::forget_rare() {
  std::vector<std::int32_t> kept = commonest(capacity_ / 2);
  std::ranges::sort(kept);
  StringIndex tokens;
  for (const std::int32_t number : kept) counts_[tokens.add(tokens_[number])] = counts_[number];
  counts_.resize(kept.size());
  tokens_ = std::move(tokens);
}

std::vector<std::string> TokenCounter::vocabulary() const {
  std::vector<std::string> tokens;
  for (const std::int32_t number : commonest(wanted_)) tokens.emplace_back(tokens_[number]);
  return tokens;
}

TextEncoder::TextEncoder(const ColumnEncoding& column, const Encoding& encoding)
    : options_(encoding.text), tokens_(column.values) {
  check_text_options(options_, column.values.size());
  if (!encoding.word_pieces) return;
  word_pieces_.emplace(encoding.word_pieces);
  unknown_id_ = encoding.word_pieces->id_of(WordPieces::Unknown);
}

// Most sets have some long texts, and a few of rare words alone. Those are not warned of.
void TextEncoder::report(const std::string& path, std::vector<Finding>& findings) const {
  if (cut_ > 0 && word_pieces_) {
    findings.push_back(
        {"texts-cut", Severity::Info,
         fmt::format("{}: {} of {} texts are cut to {} tokens", path, cut_, texts_,
                     options_.length),
         "A greater --text-length, up to the model's limit, reads more and takes longer."});
  } else if (cut_ > 0) {
    findings.push_back(
        {"texts-cut", cut_ * 2 > texts_ ? Severity::Warning : Severity::Info,
         fmt::format("{}: {} of {} texts are cut to their last {} tokens", path, cut_, texts_,
                     options_.length),
         "A greater --text-length reads more, with a model whose Input is that long or has no "
         "fixed length."});
  }
  if (unknown_.count() == 0) return;
  findings.push_back(
      {"texts-unknown", unknown_.count() * 20 > texts_ ? Severity::Warning : Severity::Info,
       fmt::format("{}: {} of {} texts have no word of the vocabulary, so the model cannot tell "
                   "them apart: {}",
                   path, unknown_.count(), texts_, unknown_.examples()),
       word_pieces_ ? "Check their language and character set, or choose a model for that language."
                    : "Check their language and character set, or train on such texts with a "
                      "vocabulary that is large enough."});
}

const std::vector<std::int32_t>& TextEncoder::ids(std::string_view text, std::string_view origin) {
  const std::vector<std::int32_t>& all =
      word_pieces_ ? word_pieces_->ids(text, options_.length) : word_ids(text);
  if (text.empty()) return all;  // It was filled, and is reported as that.
  ++texts_;
  cut_ += word_pieces_ && word_pieces_->was_cut() ? 1 : 0;
  const std::int64_t marks = word_pieces_ ? 2 : 0;  // [CLS] and [SEP]
  if (std::ranges::count(all, unknown_id_) + marks == std::ssize(all))
    unknown_.add(std::string(origin));
  return all;
}

const std::vector<std::int32_t>& TextEncoder::word_ids(std::string_view text) {
  static_assert(kFirstTokenId - 1 == kUnknownId, "what `find` gives for an absent token");
  ids_.clear();
  tokenizer_.for_each(
      text, [&](std::string_view token) { ids_.push_back(tokens_.find(token) + kFirstTokenId); });
  if (options_.form == TextForm::Ids && std::ssize(ids_) > options_.length) {
    ids_.erase(ids_.begin(), ids_.end() - options_.length);
    ++cut_;
  }
  return ids_;
}

}  // namespace surefit
