// `surefit.load`, and data sets of the rows and images that it predicts from.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "core/errors.h"
#include "data.h"
#include "data/in_memory.h"
#include "data/stated_options.h"
#include "surefit/predictor.h"

namespace surefit::python {
namespace {

/// A column's name, its cells, and whether any of them was a number.
using ColumnOfCells = std::tuple<std::string, std::vector<std::string>, bool>;

Dataset rows_in_memory(const std::vector<ColumnOfCells>& columns, const StatedOptions& stated,
                       const MaybeEncoding& encoding) {
  const auto table = std::make_shared<ConvertedTable>();
  for (const ColumnOfCells& column : columns) table->names.push_back(std::get<0>(column));
  const std::size_t rows = columns.empty() ? 0 : std::get<1>(columns[0]).size();
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t i = 0; i < columns.size(); ++i)
      table->add_cell(i, std::get<1>(columns[i]).at(row), std::get<2>(columns[i]));
    table->end_row(static_cast<std::int64_t>(row) + 1);
  }
  const SharedEncoding given = encoding ? encoding->shared : nullptr;
  const Dataset data = open_rows(table, given, stated.options);
  require_obeyed(stated, {data}, given);
  return data;
}

/// Each is pixels, or bytes and whether they are a path.
Dataset images_in_memory(
    const std::vector<std::variant<Tensor, std::pair<nb::bytes, bool>>>& images,
    const MaybeEncoding& encoding) {
  std::vector<ImageSource> sources(images.size());
  for (std::size_t i = 0; i < images.size(); ++i) {
    if (const auto* pixels = std::get_if<Tensor>(&images[i])) {
      sources[i].pixels = *pixels;
    } else {
      const auto& [bytes, is_path] = std::get<1>(images[i]);
      (is_path ? sources[i].path : sources[i].bytes).assign(bytes.c_str(), bytes.size());
    }
  }
  return open_images(std::move(sources), encoding ? encoding->shared : nullptr);
}

InferenceOptions collecting(std::vector<Finding>& findings) {
  return {.on_finding = [&findings](const Finding& finding) { findings.push_back(finding); }};
}

struct LoadedModel {
  Model model;
  std::vector<Finding> findings;
};

}  // namespace

void bind_predicting(nb::module_& m) {
  m.def("open_rows", &rows_in_memory, "columns"_a, "options"_a, "encoding"_a.none(),
        nb::call_guard<WithoutGil>());
  m.def("open_images", &images_in_memory, "images"_a, "encoding"_a.none());
  m.def(
      "load_trained",
      [](const nb::bytes& name) {
        const std::string path(name.c_str(), name.size());
        const WithoutGil unlocked;
        std::vector<Finding> findings;
        const Model model = load(path, collecting(findings)).model();
        return LoadedModel{model, with_text_messages(findings)};
      },
      "path"_a);
  nb::class_<LoadedModel>(m, "LoadedModel")
      .def_ro("findings", &LoadedModel::findings)
      .def_prop_ro("encoding",
                   [](const LoadedModel& self) { return handle_of(self.model.encoding()); })
      .def(
          "predict",
          [](const LoadedModel& self, const Dataset& inputs, std::int64_t batch_size,
             const DeviceName& device) {
            std::vector<Finding> findings;
            InferenceOptions options = collecting(findings);
            options.batch_size = batch_size;
            options.device = device.value_or("");
            const Predictions made = TrainedModel(self.model, options).predict_dataset(inputs);
            return std::tuple(made.values, made.classes, with_text_messages(findings));
          },
          "inputs"_a, "batch_size"_a, "device"_a.none(), nb::call_guard<WithoutGil>(),
          "The values, each sample's class, and the findings.");
}

}  // namespace surefit::python
