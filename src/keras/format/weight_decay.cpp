#include "keras/format/weight_decay.h"

#include <algorithm>

#include "io/json.h"
#include "nn/model.h"
#include "nn/optimizer.h"

namespace surefit::keras {
namespace {

constexpr const char* kWeightDecayMember = "surefit/weight_decay.json";
constexpr std::int64_t kWeightDecayVersion = 1;

}  // namespace

void add_weight_decay_member(std::vector<ZipMember>& members, const Model& model) {
  const auto& setup = ModelImpl::of(model).setup;
  if (!setup) return;
  const OptimizerImpl& optimizer = OptimizerImpl::of(setup->optimizer);
  const Variables weights = model.weights();
  std::vector<std::string> positions;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const auto is_it = [&](const Variable& spared) { return spared.same_as(weights[i]); };
    if (std::ranges::any_of(optimizer.spared(), is_it)) positions.push_back(std::to_string(i));
  }
  const auto& names = optimizer.spared_names();
  if (positions.empty() && names.empty()) return;
  members.push_back(
      {kWeightDecayMember, json_object({{"version", std::to_string(kWeightDecayVersion)},
                                        {"excluded_weights", json_list(positions)},
                                        {"excluded_names", json_strings(names)}})});
}

void read_weight_decay_member(const std::string& path, const Optimizer& optimizer,
                              const Model& model) {
  if (std::ranges::count(zip_members(path), kWeightDecayMember) == 0) return;
  const auto stream = open_zip_member(path, kWeightDecayMember);
  const Json root = Json::parse(stream->read_rest(kMaxJsonBytes), stream->name());
  if (const Json version = root["version"]; version.as<std::int64_t>() != kWeightDecayVersion) {
    version.refuse("expected version {}, got {}; use a newer Surefit", kWeightDecayVersion,
                   version.describe());
  }
  const Variables weights = model.weights();
  Variables spared;
  for (const Json& item : root["excluded_weights"].items()) {
    const auto position = item.as<std::uint64_t>();
    if (position >= weights.size())
      item.refuse("the model has {} weights, so it has no weight {}", weights.size(), position);
    spared.push_back(weights[position]);
  }
  std::vector<std::string> names;
  for (const Json& item : root["excluded_names"].items()) names.push_back(item.as<std::string>());
  root.refuse_unread_keys();
  optimizer.exclude_from_weight_decay(spared, names);
}

}  // namespace surefit::keras
