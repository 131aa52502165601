#include "surefit/export.h"

#include "commands.h"
#include "fine_tuning.h"
#include "running.h"

namespace surefit::cli {
namespace {

Model model_to_export(const std::string& path, Report& report) {
  if (names_folder(path)) {
    const BertFolder folder = open_folder(path, report);
    return folder.has_head() ? Model(folder.classifier()) : Model(folder.encoder());
  }
  const ModelFile file(path);
  if (!file.has_weights())
    fail("{}: model JSON has no weights to export; give a .keras file", path);
  return file.model();
}

}  // namespace

void export_model(const std::string& model_path, const std::string& out, Report& report) {
  if (!out.ends_with(".onnx")) {
    fail<UsageError>(
        "--out: expected a name that ends in .onnx, got \"{}\". For a SavedModel or LiteRT, load "
        "the .keras file with KERAS_BACKEND=tensorflow, and call model.export there",
        out);
  }
  check_output(out, {});
  const Model model = model_to_export(model_path, report);
  std::vector<std::string> instructions;
  about(model_path, [&] { instructions = export_onnx(model, out); });
  report.print("Wrote " + out);
  for (const std::string& sentence : instructions) report.print(sentence);
  report.set("out", json_string(out));
  report.set("instructions", json_strings(instructions));
}

}  // namespace surefit::cli
