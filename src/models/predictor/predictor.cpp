#include "surefit/predictor.h"

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "core/finding_text.h"
#include "core/terminal.h"
#include "data/in_memory.h"
#include "data/standardized_arrays.h"
#include "keras/model_file.h"
#include "models/predictor/outputs.h"
#include "surefit/pretrained.h"

namespace surefit {
namespace {

void add_table_cell(ConvertedTable& table, std::size_t column, const TableCell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) {
    table.add_cell(column, *text);
  } else if (const auto* truth = std::get_if<bool>(&cell)) {
    table.add_cell(column, *truth ? "true" : "false");
  } else if (const auto* whole = std::get_if<std::int64_t>(&cell)) {
    table.add_cell(column, std::to_string(*whole), true);
  } else if (const auto* number = std::get_if<double>(&cell);
             number != nullptr && !std::isnan(*number)) {
    table.add_cell(column, fmt::format("{}", *number), true);
  }
}

Model trained_model(const std::string& path, const InferenceOptions& options) {
  if (std::error_code error; std::filesystem::is_directory(path, error)) {
    const BertFolder folder(path, {.on_finding = options.on_finding});
    folder.encoding();  // Says so if there is no tokenizer.
    return folder.classifier();
  }
  const ModelFile file(path);
  if (!file.has_weights()) fail("{}: model JSON has no weights; give a .keras file", path);
  return file.model();
}

}  // namespace

TrainedModel::TrainedModel(Model model, InferenceOptions options)
    : model_(std::move(model)), options_(std::move(options)) {}

Predictions TrainedModel::predict(const std::vector<TableRow>& rows,
                                  const DataOptions& reading) const {
  const auto table = std::make_shared<ConvertedTable>();
  std::map<std::string_view, std::size_t> columns;
  std::int64_t number = 0;
  for (const TableRow& row : rows) {
    for (const auto& [name, cell] : row) {
      const auto [column, is_new] = columns.emplace(name, columns.size());
      if (is_new) table->names.push_back(name);
      add_table_cell(*table, column->second, cell);
    }
    table->end_row(++number);
  }
  return predict_dataset(open_rows(table, model_.encoding(), reading));
}

Predictions TrainedModel::predict_texts(const std::vector<std::string>& texts) const {
  const auto table = std::make_shared<ConvertedTable>();
  table->names = {only_column_of(model_.encoding())};
  std::int64_t number = 0;
  for (const std::string& text : texts) {
    table->add_cell(0, text);
    table->end_row(++number);
  }
  return predict_dataset(open_rows(table, model_.encoding(), {}));
}

Predictions TrainedModel::predict_images(const std::vector<ImageInput>& images) const {
  std::vector<ImageSource> sources;
  sources.reserve(images.size());
  for (const auto& [path, bytes, pixels] : images) sources.push_back({path, bytes, pixels});
  return predict_dataset(open_images(std::move(sources), model_.encoding()));
}

Predictions TrainedModel::predict_dataset(const Dataset& inputs) const {
  for (const Finding& finding : inputs.findings()) {
    if (options_.on_finding) {
      options_.on_finding(finding);
    } else if (finding.severity != Severity::Info) {
      write_stream(stderr, finding_text(finding) + "\n");
    }
  }
  const SharedEncoding encoding = model_.encoding();
  const bool standardizes = !inputs.encoding() && encoding && encoding->is_of_arrays();
  DatasetImpl data = DatasetImpl::of(standardizes ? standardized_arrays(inputs, encoding) : inputs);
  data.findings.clear();  // Or the model would show them again.
  return interpret_outputs(model_, model_.predict(std::move(data).handle(), options_));
}

TrainedModel load(const std::string& path, const InferenceOptions& options) {
  return TrainedModel(trained_model(path, options), options);
}

}  // namespace surefit
