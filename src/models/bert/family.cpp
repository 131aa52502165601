#include "models/bert/family.h"

#include "core/errors.h"
#include "io/utf8_stream.h"

namespace surefit {

BertFamily family_of(const BertConfig& config) {
  if (config.model_type == "bert") return BertFamily::Bert;
  if (config.model_type == "distilbert") return BertFamily::DistilBert;
  if (config.model_type == "roberta") return BertFamily::Roberta;
  fail(
      "a text model's type must be \"bert\", \"distilbert\" or \"roberta\", got {}; choose a model "
      "such as distilbert-base-uncased, roberta-base or bert-base-multilingual-cased",
      in_quotes(config.model_type));
}

std::string_view class_prefix(BertFamily family) {
  return family == BertFamily::Bert         ? "Bert"
         : family == BertFamily::DistilBert ? "DistilBert"
                                            : "Roberta";
}

BertConfig default_config(const std::string& model_type) {
  BertConfig config{.model_type = model_type};
  const BertFamily family = family_of(config);
  if (family == BertFamily::DistilBert) {
    config.num_hidden_layers = 6;
    config.classifier_dropout = 0.2;
  } else if (family == BertFamily::Roberta) {
    config.vocab_size = 50265;
    config.pad_token_id = 1;
  }
  return config;
}

std::int64_t longest_text(const BertConfig& config) {
  const bool skips = family_of(config) == BertFamily::Roberta;
  return config.max_position_embeddings - (skips ? config.pad_token_id + 1 : 0);
}

}  // namespace surefit
