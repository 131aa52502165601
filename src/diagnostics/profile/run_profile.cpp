#include "diagnostics/profile/run_profile.h"

#include <algorithm>
#include <filesystem>

#include "io/json.h"
#include "io/text.h"

namespace surefit {
namespace {

constexpr int kVersion = 1;
constexpr std::size_t kMostBytes = std::size_t{4} << 20;

template <class Facts, class Visit>
void visit_facts(Facts& facts, const Visit& visit) {
  visit("device", facts.device);
  visit("cpu", facts.cpu);
  visit("gpu", facts.gpu);
  visit("driver", facts.driver);
  visit("precision", facts.precision);
  visit("step", facts.step);
  visit("batch_size", facts.batch_size);
  visit("threads", facts.threads);
  visit("cpus", facts.cpus);
  visit("quota", facts.quota);
  visit("involuntary_switches", facts.involuntary_switches);
  visit("load", facts.load);
  visit("seconds_without_cpu", facts.seconds_without_cpu);
}

std::string json_of(const std::string& text) { return json_string(text); }
std::string json_of(std::int64_t count) { return std::to_string(count); }
std::string json_of(double number) { return json_number(number); }

/// Text is printed, so it may not steer a terminal.
void read(const Json& json, std::string& text) {
  text = json.as<std::string>();
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
}

template <class Number>
void read(const Json& json, Number& number) {
  number = json.as<Number>();
  if (!(number >= 0 && static_cast<double>(number) <= 1e15)) {
    json.refuse("expected a number from 0 to 1e15, got {}", json.describe());
  }
}

}  // namespace

std::string to_json(const RunProfile& record) {
  const Breakdown& breakdown = record.breakdown;
  JsonMembers seconds;
  for (std::size_t part = 0; part < Breakdown::kParts.size(); ++part) {
    seconds.emplace_back(Breakdown::kParts[part].key, json_number(breakdown.seconds[part]));
  }
  std::vector<std::string> layers;
  layers.reserve(breakdown.layers.size());
  for (const auto& [name, forward, backward] : breakdown.layers) {
    layers.push_back(json_object({{"name", json_string(name)},
                                  {"forward", json_number(forward)},
                                  {"backward", json_number(backward)}}));
  }
  JsonMembers facts;
  visit_facts(record.facts,
              [&](const char* key, const auto& value) { facts.emplace_back(key, json_of(value)); });
  return json_object({{"version", std::to_string(kVersion)},
                      {"wall_seconds", json_number(breakdown.wall())},
                      {"steps", json_of(breakdown.steps)},
                      {"seconds", json_object(seconds)},
                      {"profiled", breakdown.profiled ? "true" : "false"},
                      {"layers", json_list(layers)},
                      {"verdict", json_object({{"id", json_string(breakdown.verdict.id)},
                                               {"message", json_string(breakdown.verdict.message)},
                                               {"remedy", json_string(breakdown.verdict.remedy)}})},
                      {"facts", json_object(facts)}});
}

RunProfile read_run_profile(const std::string& path) {
  std::error_code error;
  std::filesystem::path file = path;
  if (std::filesystem::is_directory(file, error)) {
    file /= kRunProfileName;
    if (!std::filesystem::exists(file, error)) {
      fail("{}: holds no {}; give the folder (--run-dir) of a run that has ended", path,
           kRunProfileName);
    }
  }
  const Json json = Json::parse(read_text(file, kMostBytes), file);
  if (const int version = json["version"].as<int>(); version != kVersion) {
    fail("{}: is of version {}, and this Surefit reads version {}; upgrade it", file.string(),
         version, kVersion);
  }
  RunProfile record;
  Breakdown& breakdown = record.breakdown;
  read(json["steps"], breakdown.steps);
  for (std::size_t part = 0; part < Breakdown::kParts.size(); ++part) {
    read(json["seconds"][Breakdown::kParts[part].key], breakdown.seconds[part]);
  }
  breakdown.profiled = json["profiled"].as<bool>();
  for (const Json& item : json["layers"].items()) {
    Breakdown::Layer& layer = breakdown.layers.emplace_back();
    read(item["name"], layer.name);
    read(item["forward"], layer.forward);
    read(item["backward"], layer.backward);
  }
  read(json["verdict"]["id"], breakdown.verdict.id);
  read(json["verdict"]["message"], breakdown.verdict.message);
  read(json["verdict"]["remedy"], breakdown.verdict.remedy);
  visit_facts(record.facts, [&](const char* key, auto& value) { read(json["facts"][key], value); });
  return record;
}

}  // namespace surefit
