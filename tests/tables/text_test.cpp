#include "surefit/text.h"

#include <algorithm>
#include <random>
#include <regex>
#include <utility>

#include "data/text/open.h"
#include "data/text/vocabulary.h"
#include "io/stream.h"
#include "support/files.h"
#include "tables/samples.h"

namespace surefit::testing {
namespace {

TEST(Printable, KeepsNamesInAnyScriptAndEscapesOtherBytes) {
  EXPECT_EQ(printable("Gekündigt 价格"), "Gekündigt 价格");
  EXPECT_EQ(printable("价格", 1), "价...");
  EXPECT_EQ(printable("\x89PNG\r"), "\\x89PNG\\x0d");
  EXPECT_EQ(printable("ü\x1b\xc2\x9b"), "ü\\x1b\\u009b");
}

TEST(Tokenize, FindsWordsInAnyScript) {
  const std::vector<std::pair<std::string, Strings>> cases = {
      {"", {}},
      {"It's 'ROCK'n'roll', isn’t it?<br />10/10",
       {"it's", "rock'n'roll", "isn't", "it", "br", "10", "10"}},
      {"¿Qué tal, NIÑO? ¡Pingüino!", {"qué", "tal", "niño", "pingüino"}},
      {"Que\u0301 NIN\u0303O", {"qué", "niño"}},
      {"l'été—Straße «ΟΔΌΣ» οδός", {"l'été", "strasse", "οδόσ", "οδόσ"}},
      {"我爱GPU。か\u3099き", {"我", "爱", "gpu", "が", "き"}},
      {"नमस्ते दुनिया 한국 말", {"नमस्ते", "दुनिया", "한국", "말"}},
      {"co\u00adop a\u00a0b c\u200bd ❤\ufe0f ok", {"coop", "a", "b", "c", "d", "ok"}},
      {"bad\xff\xc3 byte\xe2\x80", {"bad", "byte"}},
      {std::string(500, 'A') + " b", {std::string(100, 'a'), "b"}},
  };
  for (const auto& [text, tokens] : cases) EXPECT_EQ(tokenize(text), tokens) << text;
}

TEST(Tokenize, AsciiMatchesARegularExpression) {
  const std::regex word("[a-z0-9]+('[a-z0-9]+)*");
  std::mt19937 random(3);
  for (int i = 0; i < 500; ++i) {
    std::string text(random() % 60, ' ');
    for (char& byte : text)
      byte = random() % 3 == 0 ? static_cast<char>(random() % 128) : "azAZ09''"[random() % 8];
    std::string lower = text;
    for (char& byte : lower) byte = static_cast<char>(std::tolower(byte));
    const Strings expected(std::sregex_token_iterator(lower.begin(), lower.end(), word), {});
    ASSERT_EQ(tokenize(text), expected) << text;
  }
}

TEST(TokenCounter, KeepsTheCommonestWhenItMustForget) {
  TokenCounter counter({.vocabulary_size = 5}, 16);
  for (int i = 0; i < 1000; ++i) {
    counter.count("rare" + std::to_string(i) + " second extraordinarily third extraordinarily");
  }
  EXPECT_EQ(counter.vocabulary(), (Strings{"extraordinarily", "second", "third"}));
}

TEST(TextFolder, ReadsClassesAndLooseFiles) {
  const ScratchFolder folder;
  folder.write("train/pos/1.txt", "\xef\xbb\xbfMuy bien, niño");
  folder.write("train/pos/2.TXT.gz", gzipped("bien bien"));
  folder.write("train/neg/1.txt", "Ni\xf1o malo");
  folder.write("train/neg/.DS_Store", "stray");
  const DataOptions options{.text = {TextForm::Ids, 5, 3}};
  const AllSamples train(open_text_folder({folder.path() + "/train", options}));
  EXPECT_EQ(train.encoding->classes, (Strings{"neg", "pos"}));
  EXPECT_EQ(train.encoding->columns[0].values, (Strings{"bien", "niño", "malo"}));
  EXPECT_EQ(train.x, (Matrix{{3, 4, 0}, {1, 2, 3}, {2, 2, 0}}));
  EXPECT_EQ(train.y, (Numbers{0, 1, 1}));
  EXPECT_TRUE(train.found("charset-assumed", {"neg/1.txt"}));

  folder.write("new/a.txt", "\n");
  folder.write("new/b.txt", "MALO gato");
  const auto read_new = [&](OnBadSample on_bad) {
    return AllSamples(open_text_folder(
        {folder.path() + "/new", {.on_bad_sample = on_bad}, train.encoding, false}));
  };
  EXPECT_TRUE(throws<InputError>([&] { read_new(OnBadSample::Fail); }, {"a.txt", "empty", "skip"}));
  EXPECT_EQ(read_new(OnBadSample::Fill).x, (Matrix{{0, 0, 0}, {4, 1, 0}}));
  EXPECT_EQ(read_new(OnBadSample::Skip).origins, (Strings{"a.txt", "b.txt"}));
  EXPECT_FALSE(read_new(OnBadSample::Skip).reader->is_readable(0));
  EXPECT_FALSE(read_new(OnBadSample::Fill).reader->is_readable(0));
  EXPECT_TRUE(read_new(OnBadSample::Skip).found("samples-unreadable", {"1 of 2", "a.txt"}));
}

TEST(WordVectors, ReadsWord2vecAndGlove) {
  const ScratchFolder folder;
  const std::string glove =
      "The 9 9\nat home 8 8\nthe 1 2\nNIÑO 3 -4e0 \r\nthe 7 7\n\xc3 5 5\nat .5 6";
  for (const std::string& bytes : {glove, "7 2\n" + glove + "\n\n", gzipped(glove)}) {
    const WordVectors vectors = read_word_vectors(
        folder.write("v", bytes), {"the", "absent", "niño", "at"}, {.vocabulary_size = 7});
    EXPECT_EQ(vectors.found, 3);
    ASSERT_EQ(vectors.embeddings.shape(), (Shape{7, 2}));
    Numbers values = to_doubles(vectors.embeddings);
    for (const int random : {2, 3, 6, 7, 12, 13}) {
      EXPECT_NE(values[random], 0);
      EXPECT_LE(std::abs(std::exchange(values[random], 0)), 0.05);
    }
    EXPECT_EQ(values, (Numbers{0, 0, 0, 0, 1, 2, 0, 0, 3, -4, 0.5, 6, 0, 0}));
  }
  const auto with_seed = [&](std::uint64_t seed) {
    return to_doubles(read_word_vectors(folder.path() + "/v", {"x"}, {.seed = seed}).embeddings);
  };
  EXPECT_EQ(with_seed(1), with_seed(1));
  EXPECT_NE(with_seed(1), with_seed(2));
}

TEST(WordVectors, NamesWhatIsWrong) {
  const ScratchFolder folder;
  const std::vector<std::pair<std::string, Strings>> cases = {
      {"", {"empty"}},
      {"a 1 2\nb 1\n", {"line 2", "2 numbers, got 1"}},
      {"a 1 2\nb 1 nan\n", {"line 2", "\"nan\""}},
      {"a 1 2\nunwanted 1", {"line 2", "2 numbers, got 1"}},
      {"3 2\na 1 2\n", {"announces 3 words", "has 1"}},
      {"1 99999999999\na 1\n", {"1 to 16384"}},
      {"1 2\na \1\2\x80\x3f\3\4\5\x40\n", {"binary"}},
      {std::string(2 << 20, 'x'), {"line 1", "limit"}},
  };
  for (const auto& [bytes, parts] : cases) {
    const std::string path = folder.write("v.txt", bytes);
    EXPECT_TRUE(throws<InputError>([&] { read_word_vectors(path, {"a", "b"}); }, parts));
  }
}

}  // namespace
}  // namespace surefit::testing
