#pragma once

// The layers inside a Bert. Their weights exist from the start, in the order of Hugging Face's.

#include <cstdint>

#include "surefit/bert.h"

namespace surefit {

/// Ids [batch, steps], and optionally their types, to [batch, steps, hidden_size].
Layer bert_embeddings(const BertConfig& config);
/// Self-attention and a feed-forward network, on [batch, steps, hidden_size] with a mask.
Layer bert_block(const BertConfig& config, std::int64_t number);
/// A Dense that is built and initialised as BERT's are.
Layer bert_dense(const BertConfig& config, std::int64_t inputs, std::int64_t units,
                 const std::string& name, const std::string& activation = "linear");

}  // namespace surefit
