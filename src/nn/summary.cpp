#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/shape.h"
#include "core/terminal.h"
#include "nn/model.h"

namespace surefit {
namespace {

using Row = std::vector<std::string>;
constexpr std::size_t kCountColumn = 2;

/// Such as "118,282".
std::string with_commas(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

/// The first row is the heading, and says how many columns are shown.
std::string table(std::vector<Row> rows) {
  for (Row& row : rows) std::ranges::transform(row, row.begin(), escape_controls);
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string rule;
  for (const std::size_t width : widths) rule.append(width + (rule.empty() ? 0 : 3), '-');
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const std::string space(widths[i] - row[i].size(), ' ');
      line += (i == kCountColumn ? space + row[i] : row[i] + space) + "   ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
    if (&row == &rows.front()) text += rule + "\n";
  }
  return text + rule + "\n";
}

std::string shapes(const Specs& outputs) {
  std::string text;
  for (const Spec& output : outputs) text += (text.empty() ? "" : ", ") + with_none(output.shape);
  return text.empty() ? "?" : text;
}

}  // namespace

std::string Model::summary() const {
  std::vector<Row> rows{{"Layer (type)", "Output shape", "Params"}};
  std::set<const LayerImpl*> counted;
  for (const ModelImpl::Listed& listed : ModelImpl::of(*this).listing()) {
    const LayerImpl& layer = LayerImpl::of(listed.layer);
    const bool known = layer.built() || !listed.outputs.empty();
    std::string count = known ? with_commas(listed.layer.count_params()) : "?";
    if (!counted.insert(&layer).second) count = "shared";
    rows.push_back({fmt::format("{} ({})", listed.name, layer.class_name()), shapes(listed.outputs),
                    count, fmt::format("{}", fmt::join(listed.sources, ", "))});
    if (!listed.sources.empty() && rows[0].size() == 3) rows[0].emplace_back("Connected to");
  }
  const std::string text =
      fmt::format("Model \"{}\"\n", escape_controls(name())) + table(std::move(rows));
  if (!std::ranges::all_of(layers(), &Layer::built)) {
    return text + "Total params: ? (the input's shape is not known yet)\n";
  }
  std::int64_t trainable = 0;
  for (const Variable& weight : trainable_weights()) trainable += element_count(weight.shape());
  const std::int64_t total = count_params();
  return text + fmt::format("Total params: {}\nTrainable params: {}\nNon-trainable params: {}\n",
                            with_commas(total), with_commas(trainable),
                            with_commas(total - trainable));
}

}  // namespace surefit
