#include "keras/checkpoint.h"

#include <cmath>
#include <cstdlib>

#include "core/tensor_impl.h"
#include "io/array.h"
#include "keras/format/archive.h"
#include "keras/format/weight_decay.h"

namespace surefit {
namespace {

constexpr const char* kRun = "surefit/run.json";
/// The history takes about 25 bytes for each metric of each epoch.
constexpr std::uint64_t kMaxRunBytes = std::uint64_t{1} << 30;

std::string tensor_member(std::size_t index) { return fmt::format("surefit/{}.npy", index); }

// JSON has no NaN or infinity, and a validation loss may be either. They are written as strings.
std::string series_json(const std::vector<double>& values) {
  std::vector<std::string> items;
  items.reserve(values.size());
  for (const double value : values) {
    items.push_back(std::isfinite(value) ? json_number(value) : fmt::format("\"{}\"", value));
  }
  return json_list(items);
}

std::vector<double> read_series(const Json& list) {
  std::vector<double> values;
  for (const Json& item : list.items()) {
    values.push_back(item.is_string() ? std::strtod(item.as<std::string>().c_str(), nullptr)
                                      : item.as<double>());
  }
  return values;
}

std::string named(const std::string& name, std::string value) {
  return json_object({{"name", json_string(name)}, {"value", std::move(value)}});
}

std::string run_json(const RunFacts& facts, const RunState& state) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : facts) settings.push_back(named(name, json_string(value)));
  std::vector<std::string> history;
  for (const auto& [name, values] : state.history.metrics) {
    history.push_back(named(name, series_json(values)));
  }
  std::vector<std::string> tensors;
  for (const auto& [name, tensor] : state.tensors) tensors.push_back(json_string(name));
  return json_object(
      {{"version", std::to_string(kCheckpointVersion)},
       {"facts", json_list(settings)},
       {"epoch", std::to_string(state.epoch)},
       {"step", std::to_string(state.step)},
       {"seconds", json_number(state.seconds)},
       {"stopped", state.stopped ? "true" : "false"},
       {"shuffle_seed", state.shuffle_seed ? std::to_string(*state.shuffle_seed) : "null"},
       {"history", json_list(history)},
       {"epoch_seconds", series_json(state.history.epoch_seconds)},
       {"tensors", json_list(tensors)}});
}

}  // namespace

Checkpoint read_checkpoint(const std::string& path) {
  const auto stream = open_zip_member(path, kRun);
  const Json run = Json::parse(stream->read_rest(kMaxRunBytes), stream->name());
  if (const auto version = run["version"].as<std::int64_t>(); version > kCheckpointVersion) {
    fail<NewerCheckpoint>(
        "{}: the checkpoint is of version {}, and this Surefit reads up to version {}; resume "
        "with a newer Surefit, or give the file as the model of a new run",
        path, version, kCheckpointVersion);
  }

  RunFacts facts;
  for (const Json& fact : run["facts"].items()) {
    facts[fact["name"].as<std::string>()] = fact["value"].as<std::string>();
  }
  RunState state{.epoch = run["epoch"].as<std::int64_t>(),
                 .step = run["step"].as<std::int64_t>(),
                 .seconds = run["seconds"].as<double>(),
                 .stopped = run["stopped"].as<bool>()};
  run.read("shuffle_seed", state.shuffle_seed);
  for (const Json& series : run["history"].items()) {
    state.history.metrics[series["name"].as<std::string>()] = read_series(series["value"]);
  }
  state.history.epoch_seconds = read_series(run["epoch_seconds"]);
  std::size_t index = 0;
  for (const Json& name : run["tensors"].items()) {
    state.tensors[name.as<std::string>()] =
        read_array(*open_zip_member(path, tensor_member(index++)));
  }
  run.refuse_unread_keys();
  return {std::move(facts), std::move(state), keras::read_weights(path)};
}

void write_checkpoint(const std::string& path, const Model& model,
                      const std::optional<ZipMember>& config, const RunFacts& facts,
                      const RunState& state) {
  std::vector<ZipMember> members{keras::metadata_member(), {kRun, run_json(facts, state)}};
  if (config) members.push_back(*config);
  members.push_back(keras::weights_member(model));
  keras::add_encoding_member(members, model);
  keras::add_weight_decay_member(members, model);
  std::size_t index = 0;
  for (const auto& [name, tensor] : state.tensors) {
    members.push_back({tensor_member(index++), npy_bytes(transfer(tensor, Device::cpu()))});
  }
  write_zip(path, members);
}

}  // namespace surefit
