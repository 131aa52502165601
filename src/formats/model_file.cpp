#include "formats/model_file.h"

#include "formats/keras/read.h"
#include "formats/text.h"
#include "formats/zip.h"
#include "surefit/files.h"

namespace surefit {
namespace {

Json parse_file(const std::string& path) {
  constexpr std::string_view kRemedy = "write Keras's model.to_json() to a file, and give that";
  if (is_zip(path)) fail("{}: expected model JSON, got a ZIP archive; {}", path, kRemedy);
  const std::string text = read_text(path, kMaxJsonBytes);
  if (text.starts_with("\x89HDF")) fail("{}: expected model JSON, got HDF5; {}", path, kRemedy);
  Json root = Json::parse(text, path);
  if (root.is_string()) {
    root.refuse(
        "expected an object, got a string; write model.to_json() as it is, without "
        "encoding it as JSON again");
  }
  root.ignore({"keras_version", "backend"});  // Keras 2 adds these.
  return root;
}

// Keras takes a list with an entry for each output, even where there is only one.
Json only_output(const Json& value) {
  return value.is_list() && value.items().size() == 1 ? value.items()[0] : value;
}

}  // namespace

ModelFile::ModelFile(const std::string& path)
    : root_(parse_file(path)), model_(checked(keras::read_model(root_))) {}

template <class Made>
Made ModelFile::checked(Made made) const {
  root_.refuse_unread_keys();
  return made;
}

Json ModelFile::compile_config() const {
  Json config = root_.member("compile_config");
  config.ignore({"optimizer", "loss", "metrics"});
  config.allow_only("loss_weights");
  config.allow_only("weighted_metrics", "[]");
  // How Keras would have run the steps does not change what they compute.
  config.ignore({"run_eagerly", "steps_per_execution", "jit_compile"});
  return config;
}

std::optional<Optimizer> ModelFile::optimizer() const {
  const auto value = compile_config().find("optimizer");
  return checked(value ? std::optional(keras::read_optimizer(*value)) : std::nullopt);
}

Loss ModelFile::loss() const {
  const auto value = compile_config().find("loss");
  return checked(value ? keras::read_loss(only_output(*value)) : Loss());
}

std::optional<std::vector<Metric>> ModelFile::metrics() const {
  std::optional<std::vector<Metric>> list;
  if (const auto value = compile_config().find("metrics")) {
    const Json inner = only_output(*value);
    list.emplace();
    for (const Json& item : (inner.is_list() ? inner : *value).items()) {
      list->push_back(keras::read_metric(item));
    }
  }
  return checked(list);
}

Model ModelFile::compiled_model() const {
  Model model = model_;
  const Json config = compile_config();
  if (config.is_empty()) return model;
  TrainingSetup setup{.loss = loss(), .metrics = metrics().value_or(std::vector<Metric>())};
  if (const auto named = optimizer()) setup.optimizer = *named;
  if (!setup.loss.defined()) config.refuse("expected the key \"loss\", to compile the model with");
  config.blame([&] { model.compile(setup); });
  return model;
}

Model load_model(const std::string& path) { return ModelFile(path).compiled_model(); }

}  // namespace surefit
