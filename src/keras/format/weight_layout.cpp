#include "keras/format/weight_layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/variable_impl.h"
#include "nn/names.h"
#include "nn/optimizer.h"

namespace surefit::keras {
namespace {

struct Sublayer {
  Layer layer;
  std::optional<Json> object{};
  std::size_t place = 0;
};

std::vector<Sublayer> sublayers_of(const LayerImpl& layer, const LayerOrder& order) {
  const auto* graph = dynamic_cast<const FunctionalModel*>(&layer);
  const bool is_own = graph == nullptr || order.masks == MaskEdges::All;
  std::vector<Sublayer> inner;
  for (const Layer& sublayer : is_own ? layer.sublayers() : graph->sublayers_by(order.masks))
    inner.push_back({sublayer});
  const auto entries = order.listed ? order.listed->member("config").find("layers") : std::nullopt;
  if (!entries || !entries->is_list()) return inner;

  const std::vector<Json> items = entries->items();
  std::map<std::string, std::size_t> places;
  for (std::size_t place = 0; place < items.size(); ++place) {
    const auto name = items[place].member("config").find("name");
    if (name) places.emplace(name->as<std::string>(), place);
  }
  const auto is_listed = [&](const Sublayer& x) { return places.contains(x.layer.name()); };
  if (!std::ranges::all_of(inner, is_listed)) return inner;
  for (Sublayer& sublayer : inner) {
    sublayer.place = places[sublayer.layer.name()];
    if (LayerImpl::of(sublayer.layer).is_model()) sublayer.object = items[sublayer.place];
  }
  std::ranges::stable_sort(inner, {}, &Sublayer::place);
  return inner;
}

struct Layout {
  void add(LayerImpl& layer, const std::string& prefix, const LayerOrder& order) {
    if (!seen.insert(&layer).second) return;
    const std::string holder = layer.weights_attribute();
    groups.push_back(
        {prefix + (holder.empty() ? "vars" : holder + "/vars"), layer.name(), layer.own_weights()});

    const std::vector<Sublayer> inner = sublayers_of(layer, order);
    const std::vector<std::string>& attributes = layer.sublayer_attributes();
    std::map<std::string, int> counts;
    for (std::size_t i = 0; i < inner.size(); ++i) {
      LayerImpl& sublayer = LayerImpl::of(inner[i].layer);
      std::string location =
          attributes.empty() ? "layers/" + snake_case(sublayer.class_name()) : attributes[i];
      if (const int earlier = counts[location]++; earlier > 0)
        location += fmt::format("_{}", earlier);
      add(sublayer, prefix + location + "/", {order.masks, inner[i].object});
    }
  }

  std::vector<Group> groups;
  std::set<const LayerImpl*> seen;
};

}  // namespace

void require_built(const Model& model) {
  if (model.built()) return;
  LayerImpl::of(model).refuse(
      "has no weights yet; begin it with an Input, or build or call it first");
}

std::vector<Group> layer_groups(const Model& model, const LayerOrder& order) {
  require_built(model);
  Layout layout;
  layout.add(LayerImpl::of(model), "", order);
  return std::move(layout.groups);
}

Group optimizer_group(const Optimizer& optimizer, const Model& model, const LayerOrder& order) {
  Variables weights = model.trainable_weights();
  if (order.listed || order.masks != MaskEdges::All) {
    std::map<const VariableImpl*, std::size_t> places;
    for (const Group& group : layer_groups(model, order)) {
      for (const Variable& weight : group.variables) {
        places.emplace(&VariableImpl::of(weight), places.size());
      }
    }
    std::ranges::stable_sort(
        weights, {}, [&](const Variable& weight) { return places[&VariableImpl::of(weight)]; });
  }
  return {std::string(kOptimizerGroup), optimizer.name(),
          OptimizerImpl::of(optimizer).variables_for(weights)};
}

}  // namespace surefit::keras
