#include "io/byte_pairs.h"

#include <string_view>
#include <unordered_set>

#include "io/json.h"
#include "io/utf8_stream.h"

namespace surefit {

std::vector<std::string> merges_in(const Json& list) {
  std::vector<std::string> merges;
  for (const Json& merge : list.items()) {
    if (merge.is_string()) {
      merges.push_back(merge.as<std::string>());
      continue;
    }
    const std::vector<Json> pair = merge.items();
    if (pair.size() != 2) merge.refuse("expected two tokens, got {}", merge.describe());
    merges.push_back(pair[0].as<std::string>() + ' ' + pair[1].as<std::string>());
  }
  return merges;
}

std::vector<std::string> merges_in(std::vector<std::string> lines) {
  if (!lines.empty() && lines[0].starts_with("#version")) lines.erase(lines.begin());
  return lines;
}

void check_merges(const std::vector<std::string>& merges, const std::vector<std::string>& tokens,
                  const std::string& name) {
  const std::unordered_set<std::string_view> known(tokens.begin(), tokens.end());
  for (const std::string& merge : merges) {
    const std::size_t space = merge.find(' ');
    const std::string left = merge.substr(0, space);
    const std::string right = space == merge.npos ? "" : merge.substr(space + 1);
    if (!left.empty() && !right.empty() && known.contains(left) && known.contains(right) &&
        known.contains(left + right))
      continue;
    fail("{}: the merge {} does not join two tokens of the vocabulary into a third", name,
         in_quotes(merge));
  }
}

void require_byte_pair_steps(const Json& joined) {
  const Json model = joined.member("model");
  model.allow_only("type", R"("BPE")");
  model.allow_only("dropout");
  model.allow_only("continuing_subword_prefix", R"("")");
  model.allow_only("end_of_word_suffix", R"("")");
  model.allow_only("byte_fallback", "false");
  model.allow_only("ignore_merges", "false");
  joined.allow_only("normalizer");
  const Json words = joined.member("pre_tokenizer");
  if (joined.has("pre_tokenizer") && words.is_null()) words.refuse("expected ByteLevel, got null");
  words.allow_only("type", R"("ByteLevel")");
  words.allow_only("use_regex", "true");
}

std::string merges_text(const std::vector<std::string>& merges) {
  std::string text = "#version: 0.2\n";
  for (const std::string& merge : merges) text += merge + '\n';
  return text;
}

std::string vocabulary_json(const std::vector<std::string>& tokens) {
  JsonMembers ids;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    if (!tokens[id].empty()) ids.emplace_back(tokens[id], std::to_string(id));
  }
  return json_object(ids);
}

}  // namespace surefit
