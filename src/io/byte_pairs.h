#pragma once

// The files that state a tokenizer by byte-pair encoding, such as RoBERTa's.

#include <string>
#include <vector>

namespace surefit {

class Json;

/// What tokenizer.json lists under "merges", each as "left right".
std::vector<std::string> merges_in(const Json& list);
/// The same from the lines of merges.txt.
std::vector<std::string> merges_in(std::vector<std::string> lines);
/// Throws unless every merge joins two of the tokens into a third. Errors start with `name`.
void check_merges(const std::vector<std::string>& merges, const std::vector<std::string>& tokens,
                  const std::string& name);
/// tokenizer.json spells out each step of the tokenizer, and they must be RoBERTa's.
void require_byte_pair_steps(const Json& joined);

/// The contents of merges.txt and vocab.json.
std::string merges_text(const std::vector<std::string>& merges);
std::string vocabulary_json(const std::vector<std::string>& tokens);

}  // namespace surefit
