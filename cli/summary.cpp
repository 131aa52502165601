#include "commands.h"
#include "fine_tuning.h"
#include "keras/model_file.h"
#include "nn/inspect.h"

namespace surefit::cli {
namespace {

JsonMembers facts_of(const Layer& layer) {
  return {{"name", json_string(layer.name())},
          {"class_name", json_string(describe(layer).class_name)},
          {"parameters", layer.built() ? std::to_string(layer.count_params()) : "null"}};
}

Model model_at(const std::string& path, Report& report) {
  if (!names_folder(path)) return ModelFile(path).model();
  const BertFolder folder = open_folder(path, report);
  if (folder.has_head()) return folder.classifier();
  return folder.encoder({.pooler = true});
}

}  // namespace

void summary(const std::string& model_path, Report& report) {
  const Model model = model_at(model_path, report);
  report.print_table(model.summary());

  for (auto& [key, json] : facts_of(model)) report.set(std::move(key), std::move(json));
  std::vector<std::string> layers;
  for (const Layer& layer : model.layers()) layers.push_back(json_object(facts_of(layer)));
  report.set("layers", json_list(layers));
}

}  // namespace surefit::cli
