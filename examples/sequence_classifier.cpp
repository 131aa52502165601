// Classifies sequences of different lengths: does the word A come before the word B?
//
//     build/examples/sequence_classifier

#include <surefit/surefit.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <random>
#include <vector>

namespace sf = surefit;

namespace {

// Id 0 is padding. The ids after A and B are words that say nothing.
constexpr int kWordA = 1;
constexpr int kWordB = 2;
constexpr int kIds = 20;
constexpr int kLongest = 24;

sf::ValidationData make_sentences(int count, std::uint32_t seed) {
  std::mt19937 engine(seed);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(engine);
  };
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> labels;
  for (int i = 0; i < count; ++i) {
    std::vector<std::int32_t> words{kWordA, kWordB};
    for (int rest = between(0, kLongest - 2); rest > 0; --rest) {
      words.push_back(between(kWordB + 1, kIds - 1));
    }
    std::shuffle(words.begin(), words.end(), engine);
    labels.push_back(std::ranges::find(words, kWordA) < std::ranges::find(words, kWordB) ? 1 : 0);
    words.resize(kLongest, 0);
    ids.insert(ids.end(), words.begin(), words.end());
  }
  return {sf::Tensor::from(ids, {count, kLongest}), sf::Tensor::from(labels)};
}

}  // namespace

int main() try {
  const sf::ValidationData train = make_sentences(2000, 1);
  const sf::ValidationData test = make_sentences(500, 2);

  sf::random::set_seed(1);
  sf::Sequential model{
      sf::Input({sf::kAnySize}),
      sf::Embedding(kIds, 16, {.mask_zero = true}),  // The LSTMs skip the padding.
      sf::Bidirectional(sf::LSTM(16)),
      sf::Dense(1, "sigmoid"),
  };
  model.compile({.optimizer = sf::Adam({.learning_rate = 0.01}),
                 .loss = sf::BinaryCrossentropy(),
                 .metrics = {"accuracy"}});
  model.fit(train.x, train.y, {.epochs = 3});
  std::cout << "Test accuracy: " << model.evaluate(test.x, test.y).at("accuracy") << '\n';

  // The model takes any length, so one sentence needs no padding.
  const sf::Tensor sentence = sf::Tensor::from<std::int32_t>({7, kWordA, 12, kWordB, 5}, {1, 5});
  std::cout << "A is before B in \"7 A 12 B 5\" with probability " << model.predict(sentence).item()
            << '\n';
  return 0;
} catch (const sf::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
