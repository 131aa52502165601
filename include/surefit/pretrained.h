#pragma once

// BERT, DistilBERT and RoBERTa models in Hugging Face's folders. See docs/bert.md. No code from a
// folder is ever run.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "surefit/bert.h"
#include "surefit/dataset.h"
#include "surefit/finding.h"

namespace surefit {

struct BertFolderOptions {
  /// The most tokens of a text, with [CLS] and [SEP]. By default the tokenizer's and model's limit.
  std::int64_t max_length = 0;
  /// Passes over the folder's classification head and its classes.
  bool new_head = false;
  /// Is told of weights that start fresh or are left out. By default they go to standard error.
  std::function<void(const Finding&)> on_finding{};
};

/// config.json, model.safetensors and the tokenizer's files. Bad ones throw InputError.
class BertFolder {
 public:
  explicit BertFolder(const std::string& path, const BertFolderOptions& options = {});

  const BertConfig& config() const;
  /// Whether it holds a head that classifies whole texts, or predicts an amount for each.
  bool has_head() const;

  /// To open a Dataset of texts by. It has the tokenizer and the head's classes; without a head,
  /// the classes are learnt from the data.
  const SharedEncoding& encoding() const;
  /// int32 [texts, steps], padded on the right to the longest.
  Tensor tokenize(const std::vector<std::string>& texts) const;

  /// With the folder's head. Throws if it has none.
  BertClassifier classifier() const;
  /// For data that was opened by `encoding()`: with the folder's head, or else a fresh one.
  BertClassifier classifier(const SharedEncoding& data) const;
  /// The same for classes of these names. The head is fresh unless the folder has just these.
  BertClassifier classifier_for(const std::vector<std::string>& classes) const;
  Bert encoder(const BertOptions& options = {}) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// Writes a Bert or a BertClassifier as a folder that `transformers` loads, in float32, with the
/// tokenizer and the classes of its Encoding. The folder appears whole or not at all. One that is
/// there is replaced, unless it holds other files than these.
void save_bert(const Model& model, const std::string& folder);

}  // namespace surefit
