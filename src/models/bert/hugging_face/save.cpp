#include "io/atomic_folder.h"
#include "io/encoding.h"
#include "io/word_pieces.h"
#include "models/bert/family.h"
#include "models/bert/hugging_face/config.h"
#include "models/bert/hugging_face/weights.h"
#include "models/bert/model.h"
#include "nn/model.h"
#include "surefit/pretrained.h"

namespace surefit {
namespace hugging_face {
namespace {

/// A folder that holds either kind of vocabulary may be replaced.
std::vector<std::string> files_to_save(bool with_tokenizer) {
  if (!with_tokenizer) return {kWeightsFile, kConfigFile};
  return {kWeightsFile, "vocab.txt", "vocab.json", "merges.txt", "tokenizer_config.json",
          kConfigFile};
}

Config config_of(const Model& model) {
  Config config{.bert = bert_config(model)};
  const ModelImpl& impl = ModelImpl::of(model);
  if (BertConfig& bert = config.bert; family_of(bert) == BertFamily::DistilBert) {
    if (bert.layer_norm_eps != BertConfig().layer_norm_eps)
      impl.refuse("a DistilBERT folder cannot state a layer_norm_eps; save it as a .keras file");
    bert.classifier_dropout = bert.classifier_dropout.value_or(bert.hidden_dropout_prob);
  }
  config.is_classifier = impl.class_name() == "BertClassifier";
  if (!config.is_classifier) return config;
  config.labels = unnamed_labels(model.weights().back().shape()[0]);
  if (const SharedEncoding& encoding = impl.encoding; encoding && !encoding->columns.empty()) {
    if (encoding->classes.size() == config.labels.size()) config.labels = encoding->classes;
    config.text_column = encoding->columns[0].name;
    config.label_column = encoding->label;
  }
  return config;
}

void write_text(const std::string& path, const std::string& text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace

void check_folder_to_save(const std::string& folder) {
  const AtomicFolder trial(folder, files_to_save(true));
}

}  // namespace hugging_face

void save_bert(const Model& model, const std::string& folder) {
  using namespace hugging_face;
  const Config config = config_of(model);
  const SharedEncoding& encoding = ModelImpl::of(model).encoding;
  const WordPieces* pieces = encoding ? encoding->word_pieces.get() : nullptr;
  AtomicFolder files(folder, files_to_save(pieces != nullptr));
  try {
    AtomicFile weights(files.path_of(kWeightsFile));
    write_weights(weights, model);
    weights.commit();
    write_text(files.path_of(kConfigFile), config_json(config));
    if (pieces != nullptr) {
      for (const auto& [name, text] : tokenizer_file_texts(*pieces, encoding->text.length))
        write_text(files.path_of(name), text);
    }
  } catch (const Error& error) {
    fail<Error>("{} is not saved: {}", folder, error.what());
  }
  files.commit();
}

}  // namespace surefit
