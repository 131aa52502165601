#pragma once

// What tells BERT, DistilBERT and RoBERTa apart.

#include <cstdint>
#include <string>
#include <string_view>

#include "surefit/bert.h"

namespace surefit {

enum class BertFamily { Bert, DistilBert, Roberta };

/// By `model_type`. Throws for an unknown one.
BertFamily family_of(const BertConfig& config);
/// As the names of transformers' classes start, such as "DistilBert".
std::string_view class_prefix(BertFamily family);
/// What transformers assumes where a config.json is silent.
BertConfig default_config(const std::string& model_type);

/// The most tokens that the table of positions has room for.
std::int64_t longest_text(const BertConfig& config);

}  // namespace surefit
