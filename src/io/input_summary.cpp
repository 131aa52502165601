#include "io/input_summary.h"

#include <utility>

#include "io/json.h"

namespace surefit {

std::string input_summary_json(const InputSummary& summary) {
  std::vector<std::string> inputs;
  for (const ArrayScale& input : summary.inputs) {
    std::vector<std::string> channels;
    for (const ArrayScale::Channel& channel : input.channels) {
      channels.push_back(json_object({{"mean", json_number(channel.mean)},
                                      {"deviation", json_number(channel.deviation)},
                                      {"magnitude", json_number(channel.magnitude)}}));
    }
    inputs.push_back(json_object({{"array", std::to_string(input.array)},
                                  {"channels", json_list(channels)},
                                  {"negative", json_number(input.negative)},
                                  {"lenient", input.lenient ? "true" : "false"}}));
  }
  return json_object(
      {{"version", std::to_string(kInputSummaryVersion)}, {"inputs", json_list(inputs)}});
}

InputSummary parse_input_summary(std::string_view text, const std::string& name) {
  const Json root = Json::parse(text, name);
  InputSummary summary;
  if (root["version"].as<std::int64_t>() > kInputSummaryVersion) return summary;
  for (const Json& input : root["inputs"].items()) {
    ArrayScale scale{.array = input["array"].as<std::int64_t>(),
                     .negative = input["negative"].as<double>(),
                     .lenient = input["lenient"].as<bool>()};
    for (const Json& channel : input["channels"].items()) {
      scale.channels.push_back({channel["mean"].as<double>(), channel["deviation"].as<double>(),
                                channel["magnitude"].as<double>()});
    }
    if (scale.array < 0) input["array"].refuse("expected 0 or more, got {}", scale.array);
    if (scale.channels.empty()) input["channels"].refuse("expected at least one channel");
    summary.inputs.push_back(std::move(scale));
  }
  root.refuse_unread_keys();
  return summary;
}

}  // namespace surefit
