#include "keras/checkpoint_changes.h"

#include "keras/checkpoint_facts.h"
#include "keras/format/read.h"
#include "keras/format/weight_decay.h"
#include "keras/format/write_training.h"
#include "nn/model_state.h"

namespace surefit {
namespace {

constexpr const char* kChangedLayers = "changed: trainable layers";
constexpr const char* kChangedWeights = "changed: trainable weights";
constexpr const char* kChangedPolicies = "changed: mixed_bfloat16 layers";
constexpr const char* kChangedSetup = "changed: compile_config";
constexpr const char* kChangedModel = "changed: checksum";

/// A "1" for each item that equals `one`, and a "0" for each other.
template <class Item>
std::string digits_of(const std::vector<Item>& items, Item one) {
  std::string digits;
  for (const Item item : items) digits += item == one ? '1' : '0';
  return digits;
}

void apply_setup(Model& model, const std::string& text, const std::string& path) {
  // A setup that the program has made again itself stays, as it may hold on to the optimizer.
  if (text == keras::compile_config_json(model.setup())) return;
  const Json config = Json::parse(text, path);
  TrainingSetup setup = keras::read_objectives(config, model, true);
  setup.optimizer = keras::read_optimizer(config["optimizer"]);
  keras::read_weight_decay_member(path, setup.optimizer, model);
  model.compile(setup);
}

}  // namespace

void record_changes(RunFacts& facts, const Model& model) {
  const ModelState state = ModelState::of(ModelImpl::of(model));
  facts[kChangedLayers] = digits_of(state.trainable_layers, true);
  facts[kChangedWeights] = digits_of(state.trainable_weights, true);
  facts[kChangedPolicies] = digits_of(state.compute_dtypes, DType::BFloat16);
  facts[kChangedSetup] = keras::compile_config_json(model.setup());
  facts[kChangedModel] = checksum_of_model_facts(model);
}

bool records_changes(const RunFacts& facts) { return facts.contains(kChangedSetup); }

bool is_change(const std::string& fact) { return fact.starts_with("changed: "); }

bool has_changes(const Model& model, const RunFacts& facts) {
  const auto recorded = facts.find(kChangedModel);
  return recorded != facts.end() && recorded->second == checksum_of_model_facts(model);
}

void apply_changes(Model& model, const RunFacts& facts, const std::string& path) {
  if (!records_changes(facts)) return;
  const auto digits = [&](const char* name, std::size_t count) {
    const auto found = facts.find(name);
    if (found != facts.end() && found->second.size() == count) return found->second;
    fail("{}: cannot resume, as a callback added layers during the run; build the model with them",
         path);
  };
  const std::vector<LayerImpl*> layers = ModelImpl::of(model).all_layers();
  const Variables weights = model.weights();
  const std::string trainable = digits(kChangedLayers, layers.size());
  const std::string mixed = digits(kChangedPolicies, layers.size());
  const std::string learned = digits(kChangedWeights, weights.size());
  for (std::size_t i = 0; i < layers.size(); ++i) {
    layers[i]->set_own_modes(trainable[i] == '1',
                             mixed[i] == '1' ? DType::BFloat16 : DType::Float32);
  }
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i].set_trainable(learned[i] == '1');
  apply_setup(model, facts.at(kChangedSetup), path);
}

}  // namespace surefit
