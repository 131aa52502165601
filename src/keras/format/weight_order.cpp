#include "keras/format/weight_order.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>

#include "ir/variable_impl.h"

namespace surefit::keras {
namespace {

using Names = std::map<std::string, std::string>;

/// One way to read the file.
struct Reading {
  MaskEdges masks;
  Names names{};                              ///< Of the layers, by the paths of their groups.
  std::map<std::string, Variable> targets{};  ///< By the paths of their values.
};

Reading reading_of(const Model& model, const Optimizer* optimizer, MaskEdges masks) {
  std::vector<Group> groups = layer_groups(model, {masks});
  if (optimizer != nullptr) groups.push_back(optimizer_group(*optimizer, model, {masks}));
  Reading reading{masks};
  for (const Group& group : groups) {
    reading.names.emplace(group.path, group.name);
    for (std::size_t i = 0; i < group.variables.size(); ++i)
      reading.targets.emplace(fmt::format("{}/{}", group.path, i), group.variables[i]);
  }
  return reading;
}

/// The path of a value that not all the readings give to the same variable.
std::optional<std::string> disputed(const std::vector<Reading>& readings) {
  for (const auto& [path, variable] : readings[0].targets) {
    for (const Reading& other : readings) {
      const auto found = other.targets.find(path);
      if (found == other.targets.end() ||
          &VariableImpl::of(found->second) != &VariableImpl::of(variable))
        return path;
    }
  }
  return std::nullopt;
}

/// Keeps the readings with the least of `faults`.
void keep_best(std::vector<Reading>& readings,
               const std::function<std::int64_t(const Reading&)>& faults) {
  const std::int64_t least = faults(*std::ranges::min_element(readings, {}, faults));
  std::erase_if(readings, [&](const Reading& reading) { return faults(reading) > least; });
}

std::int64_t misfits(const Reading& reading, const OrderEvidence& file) {
  return std::ranges::count_if(reading.targets, [&](const auto& target) {
    const auto& [path, variable] = target;
    const Datasets& values = path.starts_with(kOptimizerGroup) ? file.optimizer : file.layers;
    const auto found = values.find(path);
    return found == values.end() || found->second.shape() != variable.shape();
  });
}

/// For each stem, such as "dense", the paths of the layers by the numbers that end their names.
/// Keras numbers layers as they are made, so a second copy of a model has the same lists.
std::map<std::string, std::vector<std::string>> by_stem(const Names& names) {
  std::set<std::tuple<std::string, int, std::string>> sorted;
  for (const auto& [path, name] : names) {
    const std::size_t mark = name.rfind('_');
    const char* end = name.data() + name.size();
    int number = 0;
    const auto [last, error] = std::from_chars(name.data() + (mark + 1), end, number);
    const bool is_numbered = mark != std::string::npos && error == std::errc() && last == end;
    sorted.emplace(is_numbered ? name.substr(0, mark) : name, is_numbered ? number : 0, path);
  }
  std::map<std::string, std::vector<std::string>> lists;
  for (const auto& [stem, number, path] : sorted) lists[stem].push_back(path);
  return lists;
}

/// Only the layers of models count, since a layer may make its own in any order.
bool suits_names(const Reading& reading, const Names& saved) {
  Names ours, theirs;
  for (const auto& [path, name] : reading.names) {
    const auto holder = std::filesystem::path(path).parent_path().parent_path().filename();
    if (holder != "layers" || !saved.contains(path)) continue;
    ours[path] = name;
    theirs[path] = saved.at(path);
  }
  auto saved_lists = by_stem(theirs);
  return std::ranges::all_of(by_stem(ours), [&](const auto& own) {
    const std::vector<std::string>& list = saved_lists[own.first];
    return list.size() != own.second.size() || list == own.second;
  });
}

std::int64_t count_masks(const LayerImpl& layer, MaskEdges edges) {
  const auto* graph = dynamic_cast<const FunctionalModel*>(&layer);
  std::int64_t count = graph != nullptr ? graph->count_mask_edges(edges) : 0;
  for (const Layer& inner : layer.sublayers()) count += count_masks(LayerImpl::of(inner), edges);
  return count;
}

/// The tensors that the calls in a serialised model are given as the masks of their inputs.
std::int64_t count_masks(const Json& value, bool is_in_mask = false) {
  if (value.is_string()) return is_in_mask && value.as<std::string>() == "__keras_tensor__" ? 1 : 0;
  std::int64_t count = 0;
  if (value.is_list()) {
    for (const Json& item : value.items()) count += count_masks(item, is_in_mask);
  } else if (value.is_object()) {
    for (const std::string& key : value.keys()) {
      const bool is_mask = key == "mask" || (key.ends_with("_mask") && key != "attention_mask");
      count += count_masks(value.member(key), is_in_mask || is_mask);
    }
  }
  return count;
}

}  // namespace

MaskEdges find_order(const Model& model, const Optimizer* optimizer, const OrderEvidence& file,
                     const std::string& name) {
  if (count_masks(LayerImpl::of(model), MaskEdges::All) == 0) return MaskEdges::All;
  std::vector<Reading> readings;
  for (const MaskEdges masks :
       {MaskEdges::All, MaskEdges::Plain, MaskEdges::Given, MaskEdges::None})
    readings.push_back(reading_of(model, optimizer, masks));

  keep_best(readings, [&](const Reading& reading) { return misfits(reading, file); });
  if (const std::optional<Json> config = disputed(readings) ? file.config() : std::nullopt) {
    const std::int64_t count = count_masks(*config);
    keep_best(readings, [&](const Reading& reading) {
      return count_masks(LayerImpl::of(model), reading.masks) != count;
    });
  }
  if (!disputed(readings)) return readings[0].masks;
  const Names names = file.names();
  if (names.empty()) return readings[0].masks;  // Keras writes names from 3.6 on.
  keep_best(readings, [&](const Reading& reading) { return !suits_names(reading, names); });
  const std::optional<std::string> path = disputed(readings);
  if (!path) return readings[0].masks;
  fail(
      "{}: {}: this could belong to \"{}\" or to another weight, because Keras's releases order "
      "the layers of this masked model differently, and the file does not show which saved it; {}, "
      "or use load_model on a .keras file",
      name, *path, readings[0].targets.at(*path).name(),
      path->starts_with(kOptimizerGroup) ? "load the weights alone, with {.optimizer = false}"
                                         : "give the layers the names that they were saved with");
}

}  // namespace surefit::keras
