#pragma once

// A BERT model's config.json.

#include <cstdint>
#include <string>
#include <vector>

#include "surefit/bert.h"

namespace surefit::hugging_face {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kWeightsFile = "model.safetensors";

struct Config {
  BertConfig bert;
  /// Whether a "classifier" among the weights would give one class, or one amount, for each text.
  bool is_classifier = true;
  std::vector<std::string> labels{};  ///< "id2label", if it is there.
  /// The columns of the table that Surefit trained it on.
  std::string text_column{};
  std::string label_column{};
};

/// Refuses any other kind of model, and options that would change what BERT computes.
Config read_config(const std::string& path);
std::string config_json(const Config& config);

/// What transformers calls classes without names.
std::vector<std::string> unnamed_labels(std::int64_t count);

/// Throws unless `save_bert` could write a model with a tokenizer there.
void check_folder_to_save(const std::string& folder);

}  // namespace surefit::hugging_face
