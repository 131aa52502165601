#include "models/bert/hugging_face/weights.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/errors.h"
#include "io/stream.h"
#include "models/bert/family.h"
#include "models/bert/hugging_face/config.h"
#include "models/bert/model.h"

namespace surefit::hugging_face {
namespace {

namespace fs = std::filesystem;

std::string weights_path(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(fs::symlink_status(folder / kWeightsFile, error))) return folder / kWeightsFile;
  for (const auto& [name, problem] :
       {std::pair("pytorch_model.bin", "is a pickle, which could run code, so it is not read"),
        std::pair("model.safetensors.index.json", "lists shards, which are not supported")}) {
    if (!fs::exists(folder / name, error)) continue;
    fail(
        "{}: {}; fetch {} instead, or write it in Python with "
        "AutoModel.from_pretrained(FOLDER).save_pretrained(FOLDER, max_shard_size=\"99GB\"), "
        "or AutoModelForSequenceClassification to keep a head",
        (folder / name).string(), problem, kWeightsFile);
  }
  fail("{}: has no {}", folder.string(), kWeightsFile);
}

std::string plain_name(std::string name) {
  if (name.starts_with("bert.") || name.starts_with("distilbert.") || name.starts_with("roberta."))
    name.erase(0, name.find('.') + 1);
  if (name.ends_with("LayerNorm.gamma")) name.replace(name.rfind('.'), name.npos, ".weight");
  if (name.ends_with("LayerNorm.beta")) name.replace(name.rfind('.'), name.npos, ".bias");
  return name;
}

/// The heads of pre-training and of other tasks, a pooler that is not wanted, and constants.
bool is_dispensable(const std::string& name) {
  const auto starts_name = [&](const char* start) { return name.starts_with(start); };
  return name.ends_with("_ids") ||
         std::ranges::any_of(std::array{"cls.", "lm_head.", "vocab_", "classifier.",
                                        "pre_classifier.", "qa_outputs.", "pooler."},
                             starts_name);
}

}  // namespace

StoredWeights::StoredWeights(const std::string& folder, const BertConfig& config)
    : file_(weights_path(folder)),
      head_(family_of(config) == BertFamily::Roberta ? "classifier.out_proj.weight"
                                                     : "classifier.weight") {
  for (const std::string& name : file_.names()) {
    const auto [other, is_new] = names_.emplace(plain_name(name), name);
    if (is_new) continue;
    fail("{}: {} and {} name the same weight", file_.path(), printable(other->second, 100),
         printable(name, 100));
  }
  const std::int64_t width = config.hidden_size;
  require("embeddings.word_embeddings.weight", {config.vocab_size, width});
  require("embeddings.position_embeddings.weight", {config.max_position_embeddings, width});
  if (family_of(config) != BertFamily::DistilBert)
    require("embeddings.token_type_embeddings.weight", {config.type_vocab_size, width});
  for (std::int64_t i = 0; i < config.num_hidden_layers; ++i) {
    const auto modules = block_modules(config, i);
    require(modules[0][0] + ".weight", {width, width});
    require(modules[3][0] + ".weight", {config.intermediate_size, width});
  }
  if (head_width() > 0) require(head_, {head_width(), width});
}

const std::string& StoredWeights::require(const std::string& name, const Shape& shape) const {
  const auto found = names_.find(plain_name(name));
  if (found == names_.end()) {
    fail("{}: lacks {}, a weight of the model that {} describes", file_.path(), plain_name(name),
         kConfigFile);
  }
  if (file_.shape(found->second) != shape) {
    fail("{}: {} has the shape {}, but by {} it should have {}", file_.path(), found->second,
         to_string(file_.shape(found->second)), kConfigFile, to_string(shape));
  }
  return found->second;
}

std::int64_t StoredWeights::head_width() const {
  const auto found = names_.find(head_);
  if (found == names_.end()) return 0;
  const Shape& shape = file_.shape(found->second);
  return shape.size() == 2 && shape[1] > 0 ? shape[0] : 0;
}

std::vector<Finding> StoredWeights::load(const Model& model, bool with_head) const {
  const bool has_pooler = names_.contains("pooler.dense.weight");
  std::map<std::string, std::string> left = names_;
  std::vector<std::string> fresh;
  for (const HuggingFaceWeight& weight : hugging_face_weights(model)) {
    const std::string name = plain_name(weight.names[0]);
    const std::string part = name.substr(0, name.find('.'));
    // A trained head needs the pooler that it was trained with.
    if (!with_head && (part.ends_with("classifier") || (part == "pooler" && !has_pooler))) {
      const std::string shown = part == "pooler" ? part : "classifier";
      if (fresh.empty() || fresh.back() != shown) fresh.push_back(shown);
      continue;
    }
    Tensors stored;
    for (const std::string& each : weight.names) {
      const std::string& given = require(each, weight.stored_shape());
      if (!is_floating(stored.emplace_back(file_.read(given)).dtype()))
        fail("{}: {}: expected floats, got {}", file_.path(), given,
             to_string(stored.back().dtype()));
      left.erase(plain_name(each));
    }
    weight.assign(stored);
  }

  std::vector<Finding> findings;
  if (!fresh.empty()) {
    findings.push_back(
        {.id = "weights-initialized",
         .severity = Severity::Info,
         .message = fmt::format(
             "the {} newly initialised, and not from {}",
             fresh.size() == 1 ? fresh[0] + " is" : fresh[0] + " and the " + fresh[1] + " are",
             file_.path())});
  }
  std::erase_if(left, [](const auto& entry) { return is_dispensable(entry.first); });
  if (!left.empty()) {
    findings.push_back(
        {.id = "weights-unused",
         .severity = Severity::Warning,
         .message = fmt::format("{}: {} of its tensors have no place in the model, such as {}",
                                file_.path(), left.size(), printable(left.begin()->second, 100)),
         .fix = fmt::format("check that {} belongs with it", kConfigFile)});
  }
  return findings;
}

void write_weights(AtomicFile& file, const Model& model) {
  std::vector<TensorToSave> tensors;
  for (const HuggingFaceWeight& weight : hugging_face_weights(model)) {
    for (std::size_t i = 0; i < weight.names.size(); ++i) {
      tensors.push_back(
          {weight.names[i], {weight.stored_shape()}, [weight, i] { return weight.stored()[i]; }});
    }
  }
  write_safetensors(file, std::move(tensors));
}

}  // namespace surefit::hugging_face
