// The text files of word2vec and GloVe.
// Seeds: tests/tables/files/*.vec

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "io/word_vectors.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  const auto stream = open_file(write_file("words.vec", bytes));
  WordVectorFile file(*stream);
  std::vector<float> vector(file.dimension());
  while (const auto word = file.next_word()) {
    if (word->size() % 2 == 0) continue;
    file.read_vector(vector);
    if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); }))
      std::abort();
  }
}
