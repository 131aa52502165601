// The one place that knows which families of models there are.

#include "keras/format/own_models.h"
#include "models/bert/keras_config.h"

namespace surefit::keras {

OwnModelReader reader_of_own_model(const std::string& class_name) {
  if (class_name == "Bert" || class_name == "BertClassifier") return read_bert_config;
  return nullptr;
}

}  // namespace surefit::keras
