#include "models/bert/hugging_face/config.h"

#include <algorithm>
#include <map>

#include "io/json.h"
#include "io/text.h"
#include "models/bert/family.h"
#include "models/bert/model.h"

namespace surefit::hugging_face {
namespace {

std::string json_of(std::int64_t number) { return std::to_string(number); }
std::string json_of(double number) { return json_number(number); }
std::string json_of(const std::string& text) { return json_string(text); }
std::string json_of(const std::optional<double>& number) {
  return number ? json_number(*number) : "null";
}

/// `for_each_bert_field`, with the keys that the model's family has for them.
template <class Fields, class Visit>
void for_each_stored_field(Fields& config, const Visit& visit) {
  if (family_of(config) != BertFamily::DistilBert) return for_each_bert_field(config, visit);
  visit("vocab_size", config.vocab_size);
  visit("dim", config.hidden_size);
  visit("n_layers", config.num_hidden_layers);
  visit("n_heads", config.num_attention_heads);
  visit("hidden_dim", config.intermediate_size);
  visit("activation", config.hidden_act);
  visit("dropout", config.hidden_dropout_prob);
  visit("attention_dropout", config.attention_probs_dropout_prob);
  visit("max_position_embeddings", config.max_position_embeddings);
  visit("initializer_range", config.initializer_range);
  visit("pad_token_id", config.pad_token_id);
  visit("seq_classif_dropout", config.classifier_dropout);
}

bool is_classifier(const Json& root) {
  const auto problem = root.find("problem_type");
  if (problem && problem->as<std::string>() == "multi_label_classification") return false;
  const auto classes = root.find("architectures");
  return !classes || std::ranges::any_of(classes->items(), [](const Json& name) {
    return name.as<std::string>().ends_with("ForSequenceClassification");
  });
}

}  // namespace

Config read_config(const std::string& path) {
  const Json root = Json::parse(read_text(path, kMaxJsonBytes), path);
  std::string type = "bert";
  root.read("model_type", type);
  const BertConfig usual = root.member("model_type").blame([&] { return default_config(type); });
  root.allow_only("position_embedding_type", R"("absolute")");
  root.allow_only("is_decoder", "false");
  root.allow_only("add_cross_attention", "false");
  root.allow_only("pruned_heads", "{}");
  root.allow_only("quantization_config");
  root.allow_only("auto_map");  // It names code that replaces the model.

  Config config{.bert = usual, .is_classifier = is_classifier(root)};
  for_each_stored_field(config.bert, [&](const char* key, auto& field) { root.read(key, field); });
  if (const auto names = root.find("id2label")) {
    for (std::size_t id = 0, count = names->keys().size(); id < count; ++id) {
      const Json name = (*names)[std::to_string(id)];
      config.labels.push_back(name.is_string() ? name.as<std::string>() : name.describe());
    }
  }
  const auto problem = root.find("problem_type");
  if (problem && problem->as<std::string>() == "regression" && config.labels.size() != 1)
    config.is_classifier = false;
  root.member("surefit").read("text_column", config.text_column);
  root.member("surefit").read("label_column", config.label_column);
  return config;
}

std::string config_json(const Config& config) {
  const std::string architecture =
      fmt::format("{}{}", class_prefix(family_of(config.bert)),
                  config.is_classifier ? "ForSequenceClassification" : "Model");
  JsonMembers members{{"architectures", json_list({json_string(architecture)})},
                      {"model_type", json_string(config.bert.model_type)}};
  for_each_stored_field(config.bert, [&](const char* key, const auto& field) {
    members.emplace_back(key, json_of(field));
  });
  if (!config.is_classifier) return json_lines(members);

  JsonMembers names;
  std::map<std::string, std::string> ids;  // Names may repeat, and keys may not.
  for (const std::string& label : config.labels) {
    const std::string id = std::to_string(names.size());
    names.emplace_back(id, json_string(label));
    ids.emplace(label, id);
  }
  const char* problem = config.labels.size() == 1 ? "regression" : "single_label_classification";
  members.insert(members.end(),
                 {{"problem_type", json_string(problem)},
                  {"id2label", json_object(names)},
                  {"label2id", json_object({ids.begin(), ids.end()})},
                  {"surefit", json_object({{"text_column", json_string(config.text_column)},
                                           {"label_column", json_string(config.label_column)}})}});
  return json_lines(members);
}

std::vector<std::string> unnamed_labels(std::int64_t count) {
  std::vector<std::string> labels(count);
  for (std::int64_t i = 0; i < count; ++i) labels[i] = fmt::format("LABEL_{}", i);
  return labels;
}

}  // namespace surefit::hugging_face
