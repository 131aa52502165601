// A Hugging Face folder's weights and tokenizer files, and WordPiece on any text. The bytes are
// tried as each in turn.
// Seeds: tests/pretrained/files/*.* tests/pretrained/files/tiny/token*

#include <filesystem>
#include <stdexcept>

#include "data/text/word_piece.h"
#include "io/json.h"
#include "io/safetensors.h"
#include "support.h"

namespace surefit::fuzzing {
namespace {

void try_weights(std::string_view bytes) {
  const SafetensorsFile file(write_file("model.safetensors", bytes));
  for (const std::string& name : file.names()) file.read(name);
}

void try_tokenizer(const std::string& name, std::string_view bytes) {
  namespace fs = std::filesystem;
  const fs::path folder =
      fs::path(write_file("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n##a\n")).parent_path();
  for (const char* other : {"tokenizer.json", "tokenizer_config.json", "added_tokens.json"})
    fs::remove(folder / other);
  if (name == "tokenizer.json") fs::remove(folder / "vocab.txt");
  write_file(name, bytes);
  const auto pieces = std::make_shared<WordPieces>(read_tokenizer_files(folder).pieces);
  if (parse_word_pieces(Json::parse(word_pieces_json(*pieces), "written")) != *pieces)
    throw std::logic_error("the tokenizer changed");
  WordPieceTokenizer tokenizer(pieces);
  constexpr std::int64_t kLength = 500;
  const std::vector<std::int32_t>& ids = tokenizer.ids(bytes, kLength);
  for (const std::int32_t id : ids) {
    if (id < 0 || id >= pieces->size() || ids.size() > kLength) throw std::logic_error("bad ids");
  }
}

}  // namespace

void try_input(std::string_view bytes) {
  for (const char* name :
       {"text", "vocab.txt", "tokenizer.json", "tokenizer_config.json", "added_tokens.json"}) {
    try {
      try_tokenizer(name, bytes);
    } catch (const InputError&) {
      continue;
    }
  }
  try_weights(bytes);
}

}  // namespace surefit::fuzzing
