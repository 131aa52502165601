#pragma once

#include <string>

#include "io/json.h"
#include "surefit/model.h"

namespace surefit::keras {

/// Reads a Bert or a BertClassifier from its config in a .keras file.
Model read_bert_config(const std::string& class_name, const Json& config);

}  // namespace surefit::keras
