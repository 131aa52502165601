#include "io/word_vectors.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <vector>

namespace surefit {
namespace {

bool is_space(char byte) { return byte == ' ' || byte == '\t' || byte == '\r'; }

std::string_view first_field(std::string_view line) {
  return {line.begin(), std::ranges::find_if(line, is_space)};
}

std::vector<std::string_view> split(std::string_view line) {
  std::vector<std::string_view> fields;
  while (!line.empty()) {
    const std::string_view field = first_field(line);
    if (!field.empty()) fields.push_back(field);
    line.remove_prefix(std::max<std::size_t>(field.size(), 1));
  }
  return fields;
}

template <class Number>
std::optional<Number> parse(std::string_view field) {
  Number value{};
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (error != std::errc() || end != field.data() + field.size()) return std::nullopt;
  return value;
}

}  // namespace

WordVectorFile::WordVectorFile(InputStream& stream) : stream_(stream) {
  if (!next_line()) fail("{}: expected word vectors, but the file is empty", stream_.name());
  if (line_.starts_with("\xef\xbb\xbf")) line_.remove_prefix(3);
  const std::vector<std::string_view> fields = split(line_);
  dimension_ = std::max<std::size_t>(fields.size(), 1) - 1;
  if (fields.size() == 2) {
    const auto words = parse<std::uint64_t>(fields[0]);
    const auto dimension = parse<std::size_t>(fields[1]);
    if (words && dimension) {
      announced_words_ = words;
      dimension_ = *dimension;
      if (!next_line()) fail("{}: expected word vectors below the first line", stream_.name());
    }
  }
  if (dimension_ == 0 || dimension_ > kMaxDimension) {
    fail("{}: expected word vectors of 1 to {} numbers, got {}", stream_.name(), kMaxDimension,
         dimension_);
  }
  std::vector<float> first(dimension_);
  read_vector(first);
}

bool WordVectorFile::next_line() {
  constexpr std::size_t kPiece = 256 << 10;
  while (!ended_ || at_ < buffer_.size()) {
    const std::size_t end = std::min(buffer_.find('\n', at_), buffer_.size());
    if (end - at_ > kMaxLineBytes) {
      fail("{}: line {} is longer than {} bytes, the limit", stream_.name(), line_number_ + 1,
           kMaxLineBytes);
    }
    if (end == buffer_.size() && !ended_) {
      buffer_.erase(0, std::exchange(at_, 0));
      const std::size_t kept = buffer_.size();
      buffer_.resize(kept + kPiece);
      buffer_.resize(kept + stream_.read_up_to(buffer_.data() + kept, kPiece));
      ended_ = buffer_.size() < kept + kPiece;
      continue;
    }
    line_ = std::string_view(buffer_).substr(at_, end - at_);
    unfinished_ = end == buffer_.size();
    at_ = end + 1;
    ++line_number_;
    if (!std::ranges::all_of(line_, is_space)) return true;
  }
  return false;
}

std::optional<std::string_view> WordVectorFile::next_word() {
  if (!std::exchange(pending_, false) && !next_line()) {
    check_end();
    return std::nullopt;
  }
  ++words_;
  if (unfinished_) {
    // This may be where a download stopped.
    std::vector<float> last(dimension_);
    read_vector(last);
  }
  return first_field(line_);
}

void WordVectorFile::check_end() const {
  if (announced_words_ && words_ != *announced_words_) {
    fail(
        "{}: the first line announces {} words, but the file has {}; fetch it again, or correct "
        "that line",
        stream_.name(), *announced_words_, words_);
  }
}

bool WordVectorFile::read_vector(std::span<float> vector) const {
  const std::vector<std::string_view> fields = split(line_.substr(first_field(line_).size()));
  const auto refuse = [&](const std::string& got) {
    const bool binary = std::ranges::any_of(line_, [](unsigned char byte) { return byte < '\t'; });
    fail("{}: line {}: expected a word and {} numbers, got {}{}", stream_.name(), line_number_,
         dimension_, got, binary ? "; if this is word2vec's binary format, save it as text" : "");
  };
  if (fields.size() > dimension_ && !parse<double>(fields[0]) && words_ > 0) return false;
  if (fields.size() != dimension_) refuse(fmt::format("{} after the word", fields.size()));
  for (std::size_t i = 0; i < dimension_; ++i) {
    const double value = parse<double>(fields[i]).value_or(NAN);
    if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
      refuse('"' + printable(fields[i], 20) + '"');
    }
    vector[i] = static_cast<float>(value);
  }
  return true;
}

}  // namespace surefit
