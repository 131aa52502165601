#include "io/word_pieces.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <unordered_map>

#include "io/byte_pairs.h"
#include "io/json.h"
#include "io/text.h"
#include "io/utf8_stream.h"
#include "io/valid_utf8.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;
using Whole = WordPieces::Whole;

constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;

const char* json_bool(bool value) { return value ? "true" : "false"; }

/// Null if there is no such file.
Json read_optional(const fs::path& path) {
  std::error_code error;
  return Json::parse(fs::exists(path, error) ? read_text(path, kMaxFileBytes) : "null", path);
}

Strings read_lines(const std::string& path) {
  const std::string text = read_text(path, kMaxFileBytes);
  Strings lines;
  for (std::string_view rest = text; !rest.empty();) {
    if (std::ssize(lines) == WordPieces::kMostTokens)
      fail("{}: has more than {} tokens, the limit", path, lines.size());
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (valid_utf8(line) != line)
      fail("{}: line {}: expected UTF-8; save the file so", path, lines.size() + 1);
    lines.emplace_back(line);
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

std::int32_t checked_id(const Json& location, std::int64_t id) {
  if (id < 0 || id >= WordPieces::kMostTokens)
    location.refuse("expected an id from 0 to {}", WordPieces::kMostTokens - 1);
  return static_cast<std::int32_t>(id);
}

std::int32_t read_id(const Json& value) { return checked_id(value, value.as<std::int64_t>()); }

Strings vocabulary_in(const Json& ids) {
  Strings tokens;
  for (const std::string& token : ids.keys()) {
    const std::int32_t id = read_id(ids[token]);
    if (id >= std::ssize(tokens)) tokens.resize(id + 1);
    // No word holds a space, and vocab.txt could not hold such a token.
    if (token.find_first_of(" \t\r\n") == token.npos) tokens[id] = token;
  }
  return tokens;
}

/// transformers writes a token as a string, or as an object with its "content".
std::string token_text(const Json& token) {
  auto text = (token.is_object() ? token["content"] : token).as<std::string>();
  if (text.empty() || text.size() > WordPieces::kLongestWholeToken)
    token.refuse("expected a token of 1 to {} bytes", WordPieces::kLongestWholeToken);
  return text;
}

/// Whether the class that a configuration names, if it names one, is RoBERTa's and not BERT's.
std::optional<bool> names_byte_pairs(const Json& config) {
  const auto name = config.find("tokenizer_class");
  if (!name) return std::nullopt;
  // Those in between are BertTokenizer under the names of related models.
  for (const std::string model : {"Bert", "DistilBert", "Electra", "MobileBert", "Roberta"}) {
    const auto given = name->as<std::string>();
    if (given == model + "Tokenizer" || given == model + "TokenizerFast") return model == "Roberta";
  }
  name->refuse("only BertTokenizer and RobertaTokenizer are supported, got {}", name->describe());
}

/// transformers asks the model's configuration only if the tokenizer's names no class.
bool uses_byte_pairs(const Json& config, const fs::path& folder) {
  if (const auto named = names_byte_pairs(config)) return *named;
  const Json model = read_optional(folder / "config.json");
  std::string type;
  model.read("model_type", type);
  return names_byte_pairs(model).value_or(type == "roberta");
}

/// tokenizer.json spells out each step of the tokenizer, and they must be BERT's.
void require_bert_steps(const Json& joined) {
  const Json model = joined.member("model");
  model.allow_only("type", R"("WordPiece")");
  model.allow_only("continuing_subword_prefix", R"("##")");
  model.allow_only("max_input_chars_per_word", "100");
  for (const auto& [key, type] : {std::pair("normalizer", "BertNormalizer"),
                                  std::pair("pre_tokenizer", "BertPreTokenizer")}) {
    const Json step = joined.member(key);
    if (joined.has(key) && step.is_null()) step.refuse("expected a {}, got null", type);
    step.allow_only("type", json_string(type));
  }
  joined.member("normalizer").allow_only("clean_text", "true");
}

/// A text must become the start token, its pieces and the separator.
void require_bert_template(const Json& processor, const WordPieces& pieces) {
  const auto single = processor.find("single");
  if (!single) {
    return processor.allow_only(
        "type", pieces.is_byte_pairs ? R"("RobertaProcessing")" : R"("BertProcessing")");
  }
  Strings parts;
  for (const Json& part : single->items()) {
    const auto token = part.find("SpecialToken");
    parts.push_back(token ? (*token)["id"].as<std::string>() : "");
  }
  const Strings expected{pieces.roles[WordPieces::Start], "", pieces.roles[WordPieces::Separator]};
  if (parts == expected) return;
  single->refuse("expected {}, the text and {}", in_quotes(expected[0]), in_quotes(expected[2]));
}

/// Where the two files disagree, tokenizer_config.json decides, as in transformers. Where it is
/// silent, its default would overrule what tokenizer.json states.
void require_agreement(const Json& joined, const Json& config, const WordPieces& pieces) {
  const auto compare = [&](const Json& step, const char* key, const char* setting,
                           const auto& value) {
    const auto stated = step.find(key);
    if (!stated || config.has(setting) ||
        stated->template as<std::decay_t<decltype(value)>>() == value)
      return;
    stated->refuse("is {}, unlike the default for {}; state that in tokenizer_config.json",
                   stated->describe(), setting);
  };
  if (pieces.is_byte_pairs) {
    return compare(joined.member("pre_tokenizer"), "add_prefix_space", "add_prefix_space",
                   pieces.add_prefix_space);
  }
  const Json normalizer = joined.member("normalizer");
  compare(normalizer, "lowercase", "do_lower_case", pieces.lower_case);
  compare(normalizer, "strip_accents", "strip_accents", pieces.strip_accents);
  compare(normalizer, "handle_chinese_chars", "tokenize_chinese_chars", pieces.split_chinese);
  compare(joined.member("model"), "unk_token", "unk_token", pieces.roles[WordPieces::Unknown]);
}

/// Gathers the settings, which transformers' releases spread differently over the files.
class SettingsReader {
 public:
  explicit SettingsReader(Strings vocabulary) { pieces_.vocabulary = std::move(vocabulary); }

  /// Before all else.
  void use_byte_pairs(Strings merges) {
    pieces_.is_byte_pairs = true;
    pieces_.merges = std::move(merges);
    pieces_.roles = {"<unk>", "</s>", "<pad>", "<s>", "<mask>"};
    pieces_.lower_case = pieces_.strip_accents = pieces_.split_chinese = false;
  }

  void read_rules(const Json& config) {
    if (pieces_.is_byte_pairs) {
      config.read("add_prefix_space", pieces_.add_prefix_space);
    } else {
      config.read("do_lower_case", pieces_.lower_case);
      pieces_.strip_accents = pieces_.lower_case;
      config.read("strip_accents", pieces_.strip_accents);
      config.read("tokenize_chinese_chars", pieces_.split_chinese);
    }
    std::string side = "right";
    config.read("truncation_side", side);
    pieces_.keep_end = side == "left";
    if (!pieces_.keep_end) config.allow_only("truncation_side", R"("right")");
    config.allow_only("padding_side", R"("right")");
    config.allow_only("split_special_tokens", "false");
    config.allow_only("do_basic_tokenize", "true");
    config.allow_only("never_split", "[]");
    config.allow_only("do_word_tokenize", "true");
    config.allow_only("word_tokenizer_type", R"("basic")");
    config.allow_only("do_subword_tokenize", "true");
    config.allow_only("subword_tokenizer_type", R"("wordpiece")");
    config.allow_only("auto_map");  // It names code that replaces the tokenizer.
  }

  void read_special(const Json& config) {
    for (std::size_t role = 0; role < pieces_.roles.size(); ++role) {
      if (const auto token = config.find(WordPieces::kRoleKeys[role]))
        pieces_.roles[role] = token_text(*token);
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const Json tokens = config.member(key);
      if (!tokens.is_list()) continue;
      for (const Json& token : tokens.items()) special_.push_back(token_text(token));
    }
  }

  void add(const Json& token, std::int32_t id) {
    Whole whole{.text = token_text(token), .id = id, .special = false};
    token.allow_only("single_word", "false");
    token.read("special", whole.special);
    whole.normalized = !whole.special;
    token.read("normalized", whole.normalized);
    // White space is no token of BERT's anyway.
    if (pieces_.is_byte_pairs) {
      token.read("lstrip", whole.strips_left);
      token.read("rstrip", whole.strips_right);
    }
    added_.emplace(whole.text, whole);
  }

  void read_decoder(const Json& config) {
    const auto tokens = config.find("added_tokens_decoder");
    for (const std::string& key : tokens ? tokens->keys() : Strings()) {
      std::int64_t id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      add(tokens.value()[key], checked_id(tokens.value()[key], id));
    }
  }

  /// After `read_special`.
  void read_added(const Json& ids) {
    for (const std::string& text : ids.is_null() ? Strings() : ids.keys()) {
      if (text.empty() || text.size() > WordPieces::kLongestWholeToken)
        ids.refuse("expected tokens of 1 to {} bytes", WordPieces::kLongestWholeToken);
      const bool special =
          std::ranges::count(special_, text) + std::ranges::count(pieces_.roles, text) > 0;
      added_.emplace(text, Whole{text, read_id(ids[text]), special, !special});
      if (added_.size() > WordPieces::kMostWholeTokens) break;
    }
  }

  WordPieces finish(const std::string& name) && {
    if (pieces_.is_byte_pairs) check_merges(pieces_.merges, pieces_.vocabulary, name);
    std::unordered_map<std::string_view, std::int32_t> ids;
    for (std::int32_t id = 0; id < std::ssize(pieces_.vocabulary); ++id)
      ids[pieces_.vocabulary[id]] = id;
    special_.insert(special_.end(), pieces_.roles.begin(), pieces_.roles.end());
    for (const std::string& text : special_) {
      if (const auto id = ids.find(text); id != ids.end())
        added_.emplace(text, Whole{text, id->second});
    }
    for (int role = 0; role < WordPieces::Mask; ++role) {
      if (added_.contains(pieces_.roles[role])) continue;
      fail("{}: the vocabulary lacks {}, the {}", name, in_quotes(pieces_.roles[role]),
           WordPieces::kRoleKeys[role]);
    }
    if (added_.size() > WordPieces::kMostWholeTokens)
      fail("{}: has more than {} added tokens, the limit", name, WordPieces::kMostWholeTokens);
    for (auto& [text, whole] : added_) pieces_.whole.push_back(std::move(whole));
    std::ranges::sort(pieces_.whole, {}, &Whole::id);
    const auto twin = std::ranges::adjacent_find(pieces_.whole, {}, &Whole::id);
    if (twin != pieces_.whole.end()) {
      fail("{}: the tokens {} and {} both have the id {}", name, in_quotes(twin->text),
           in_quotes(twin[1].text), twin->id);
    }
    return std::move(pieces_);
  }

 private:
  WordPieces pieces_;
  Strings special_;
  std::map<std::string, Whole> added_;  ///< The first mention of a token counts.
};

bool is_cased(const WordPieces& pieces) {
  const auto is_capitalized = [](const std::string& token) {
    return !token.empty() && token[0] >= 'A' && token[0] <= 'Z';
  };
  return std::ranges::count_if(pieces.vocabulary, is_capitalized) * 50 > pieces.size();
}

SettingsReader read_vocabulary(const fs::path& folder, const Json& joined, bool byte_pairs) {
  std::error_code error;
  const bool has_own_file = fs::exists(folder / (byte_pairs ? "vocab.json" : "vocab.txt"), error);
  if (!has_own_file && joined.is_null()) {
    fail("{}: its tokenizer needs {}, or tokenizer.json", folder.string(),
         byte_pairs ? "vocab.json and merges.txt" : "vocab.txt");
  }
  if (!byte_pairs) {
    require_bert_steps(joined);
    return SettingsReader(has_own_file ? read_lines(folder / "vocab.txt")
                                       : vocabulary_in(joined["model"]["vocab"]));
  }
  require_byte_pair_steps(joined);
  const bool is_joined = !joined.is_null();
  SettingsReader reader(
      vocabulary_in(is_joined ? joined["model"]["vocab"] : read_optional(folder / "vocab.json")));
  reader.use_byte_pairs(is_joined ? merges_in(joined["model"]["merges"])
                                  : merges_in(read_lines(folder / "merges.txt")));
  return reader;
}

JsonMembers settings_of(const WordPieces& pieces) {
  JsonMembers members{{"do_lower_case", json_bool(pieces.lower_case)},
                      {"strip_accents", json_bool(pieces.strip_accents)},
                      {"tokenize_chinese_chars", json_bool(pieces.split_chinese)}};
  if (pieces.is_byte_pairs) members = {{"add_prefix_space", json_bool(pieces.add_prefix_space)}};
  members.emplace_back("truncation_side", json_string(pieces.keep_end ? "left" : "right"));
  for (std::size_t role = 0; role < pieces.roles.size(); ++role)
    members.emplace_back(WordPieces::kRoleKeys[role], json_string(pieces.roles[role]));
  JsonMembers added;
  for (const Whole& token : pieces.whole) {
    JsonMembers rules{{"content", json_string(token.text)},
                      {"normalized", json_bool(token.normalized)},
                      {"special", json_bool(token.special)}};
    if (token.strips_left) rules.emplace_back("lstrip", "true");
    if (token.strips_right) rules.emplace_back("rstrip", "true");
    added.emplace_back(std::to_string(token.id), json_object(rules));
  }
  members.emplace_back("added_tokens_decoder", json_object(added));
  return members;
}

}  // namespace

std::int32_t WordPieces::id_of(Role role) const {
  return std::ranges::find(whole, roles[role], &Whole::text)->id;
}

std::int32_t WordPieces::size() const {
  return std::max(static_cast<std::int32_t>(vocabulary.size()), whole.back().id + 1);
}

bool has_tokenizer_files(const std::string& folder) {
  std::error_code error;
  return fs::exists(folder + "/vocab.txt", error) || fs::exists(folder + "/vocab.json", error) ||
         fs::exists(folder + "/tokenizer.json", error);
}

TokenizerFiles read_tokenizer_files(const std::string& folder) {
  const fs::path root = folder;
  const Json config = read_optional(root / "tokenizer_config.json");
  const Json joined = read_optional(root / "tokenizer.json");
  SettingsReader reader = read_vocabulary(root, joined, uses_byte_pairs(config, root));
  reader.read_rules(config);
  reader.read_special(read_optional(root / "special_tokens_map.json"));
  reader.read_special(config);
  reader.read_decoder(config);
  if (const auto tokens = joined.find("added_tokens")) {
    for (const Json& token : tokens->items()) reader.add(token, read_id(token["id"]));
  }
  reader.read_added(read_optional(root / "added_tokens.json"));
  TokenizerFiles files{std::move(reader).finish(folder)};
  require_agreement(joined, config, files.pieces);
  require_bert_template(joined.member("post_processor"), files.pieces);

  // "No limit" is written as 1e30.
  double length = 0;
  config.read("model_max_length", length);
  if (length > 0 && length < 1e9) files.max_length = static_cast<std::int64_t>(length);
  if (files.pieces.lower_case && !config.find("do_lower_case") && is_cased(files.pieces)) {
    files.findings.push_back(
        {.id = "case-assumed",
         .severity = Severity::Warning,
         .message = folder + ": texts are lower-cased, as in transformers, though the vocabulary "
                             "has capitals",
         .fix = R"(for a cased model, put {"do_lower_case": false} in tokenizer_config.json)"});
  }
  return files;
}

std::map<std::string, std::string> tokenizer_file_texts(const WordPieces& pieces,
                                                        std::int64_t max_length) {
  JsonMembers members = settings_of(pieces);
  const char* name = pieces.is_byte_pairs ? "RobertaTokenizer" : "BertTokenizer";
  members.insert(members.begin(), {{"tokenizer_class", json_string(name)},
                                   {"model_max_length", std::to_string(max_length)}});
  std::map<std::string, std::string> files{{"tokenizer_config.json", json_lines(members)}};
  if (pieces.is_byte_pairs) {
    files["vocab.json"] = vocabulary_json(pieces.vocabulary);
    files["merges.txt"] = merges_text(pieces.merges);
  } else {
    std::string& lines = files["vocab.txt"];
    for (const std::string& token : pieces.vocabulary) lines += token + '\n';
  }
  return files;
}

std::string word_pieces_json(const WordPieces& pieces) {
  JsonMembers members = settings_of(pieces);
  members.emplace_back("vocabulary", json_strings(pieces.vocabulary));
  if (pieces.is_byte_pairs) members.emplace_back("merges", json_strings(pieces.merges));
  return json_object(members);
}

WordPieces parse_word_pieces(const Json& object) {
  Strings tokens;
  for (const Json& token : object["vocabulary"].items()) {
    checked_id(token, std::ssize(tokens));
    if (tokens.emplace_back(token.as<std::string>()).find('\n') != std::string::npos)
      token.refuse("expected a token without a line break");
  }
  SettingsReader reader(std::move(tokens));
  if (const auto merges = object.find("merges")) reader.use_byte_pairs(merges_in(*merges));
  reader.read_rules(object);
  reader.read_special(object);
  reader.read_decoder(object);
  return object.blame([&] { return std::move(reader).finish("the tokenizer"); });
}

}  // namespace surefit
