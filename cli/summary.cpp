#include "commands.h"
#include "formats/model_file.h"
#include "nn/inspect.h"

namespace surefit::cli {
namespace {

JsonMembers facts_of(const Layer& layer) {
  return {{"name", json_string(layer.name())},
          {"class_name", json_string(describe(layer).class_name)},
          {"parameters", layer.built() ? std::to_string(layer.count_params()) : "null"}};
}

}  // namespace

void summary(const std::string& model_path, Report& report) {
  const Model model = ModelFile(model_path).model();
  report.print(model.summary());

  for (auto& [key, json] : facts_of(model)) report.set(std::move(key), std::move(json));
  std::vector<std::string> layers;
  for (const Layer& layer : model.layers()) layers.push_back(json_object(facts_of(layer)));
  report.set("layers", json_list(layers));
}

}  // namespace surefit::cli
