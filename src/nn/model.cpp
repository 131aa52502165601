#include "nn/model.h"

#include <algorithm>
#include <array>

#include "core/shape.h"
#include "nn/inspect.h"

namespace surefit {
namespace {

/// Such as "118,282".
std::string with_commas(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

using Row = std::array<std::string, 3>;

/// The first row is the heading. The last column holds numbers, and is aligned to the right.
std::string table(const std::vector<Row>& rows) {
  std::array<std::size_t, 3> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  const std::string rule = std::string(widths[0] + widths[1] + widths[2] + 6, '-') + "\n";
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}   {:<{}}   {:>{}}\n", row[0], widths[0], row[1], widths[1], row[2],
                        widths[2]);
    if (&row == &rows.front()) text += rule;
  }
  return text + rule;
}

}  // namespace

Model::Model(std::shared_ptr<ModelImpl> impl) : Layer(std::move(impl)) {}

std::vector<Layer> Model::layers() const { return ModelImpl::of(*this).sublayers(); }

std::string Model::summary() const {
  const ModelImpl& model = ModelImpl::of(*this);
  const std::vector<Layer> listed = layers();
  const std::vector<Shape> shapes = model.output_shapes();
  std::vector<Row> rows{{"Layer (type)", "Output shape", "Params"}};
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const Layer& layer = listed[i];
    rows.push_back({fmt::format("{} ({})", layer.name(), LayerImpl::of(layer).class_name()),
                    shapes.empty() ? "?" : with_batch_axis(shapes[i]),
                    layer.built() ? with_commas(layer.count_params()) : "?"});
  }
  const std::string text = fmt::format("Model \"{}\"\n", name()) + table(rows);
  if (!std::ranges::all_of(listed, &Layer::built)) {
    return text + "Total params: ? (the input's shape is not known yet)\n";
  }
  std::int64_t trainable = 0;
  for (const Variable& weight : trainable_weights()) trainable += element_count(weight.shape());
  const std::int64_t total = count_params();
  return text + fmt::format("Total params: {}\nTrainable params: {}\nNon-trainable params: {}\n",
                            with_commas(total), with_commas(trainable),
                            with_commas(total - trainable));
}

std::optional<Shape> sample_shape(const Model& model) {
  return ModelImpl::of(model).sample_shape();
}

}  // namespace surefit
