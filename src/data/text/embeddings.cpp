#include <algorithm>
#include <random>

#include "data/text/vocabulary.h"
#include "io/word_vectors.h"
#include "surefit/text.h"

namespace surefit {
namespace {

constexpr std::int64_t kMaxEmbeddingValues = std::int64_t{1} << 31;

enum class Match { None, Folded, Exact };

// The standard fixes the generator's output, but not that of its distributions.
void fill_randomly(std::span<float> values, std::uint64_t seed) {
  std::mt19937_64 generator(seed);
  for (float& value : values) {
    value = (static_cast<float>(generator() >> 40) * 0x1p-24F - 0.5F) * 0.1F;
  }
}

}  // namespace

WordVectors read_word_vectors(const std::string& path, const std::vector<std::string>& tokens,
                              const WordVectorOptions& options) {
  const std::int64_t least = std::ssize(tokens) + kFirstTokenId;
  const std::int64_t rows = options.vocabulary_size == 0 ? least : options.vocabulary_size;
  if (rows < least) {
    fail("read_word_vectors: {} tokens need a vocabulary size of {} or more, got {}", tokens.size(),
         least, rows);
  }
  const auto stream = open_file(path);
  WordVectorFile file(*stream);
  const auto dimension = static_cast<std::int64_t>(file.dimension());
  if (rows > kMaxEmbeddingValues / dimension) {
    fail("{}: {} vectors of {} numbers are more than {} values, the limit", path, rows, dimension,
         kMaxEmbeddingValues);
  }
  const auto values = std::make_shared<std::vector<float>>(rows * dimension);
  fill_randomly(std::span(*values).subspan(dimension), options.seed);
  const auto row_of = [&](std::int32_t token) {
    return std::span(*values).subspan((token + kFirstTokenId) * dimension, dimension);
  };

  const StringIndex index(tokens);
  std::vector<Match> matches(tokens.size(), Match::None);
  while (const auto word = file.next_word()) {
    std::int32_t token = index.find(*word);
    const Match match = token >= 0 ? Match::Exact : Match::Folded;
    if (token < 0) token = index.find(folded(*word));
    if (token >= 0 && matches[token] < match && file.read_vector(row_of(token))) {
      matches[token] = match;
    }
  }

  std::int64_t found = 0;
  for (std::int32_t token = 0; token < index.size(); ++token) {
    const std::int32_t first = index.find(tokens[token]);
    if (first != token) std::ranges::copy(row_of(first), row_of(token).begin());
    found += matches[first] != Match::None;
  }
  return {Tensor::wrap({values, values->data()}, {rows, dimension}, DType::Float32), found};
}

}  // namespace surefit
