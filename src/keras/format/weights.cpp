#include "keras/format/weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/tensor_impl.h"
#include "io/stream.h"
#include "ir/eager_scope.h"
#include "keras/format/weight_order.h"
#include "nn/model.h"
#include "nn/optimizer.h"
#include "surefit/ops.h"

namespace surefit::keras {
namespace {

/// Keras 3.0.0 stored the projections of attention under their private names.
std::string present_path(std::string path) {
  for (const char* role : {"query", "key", "value", "output"}) {
    const std::size_t at = path.find(fmt::format("/_{}_dense/vars/", role));
    if (at != std::string::npos) path.erase(at + 1, 1);
  }
  return path;
}

}  // namespace

std::string write_weights(const Model& model) {
  const EagerScope eager;
  std::vector<Group> groups = layer_groups(model);
  if (const auto& setup = ModelImpl::of(model).setup)
    groups.push_back(optimizer_group(setup->optimizer, model));
  std::vector<Hdf5Group> stored;
  for (const Group& group : groups) {
    stored.push_back({group.path, group.name, {}});
    for (const Variable& variable : group.variables) {
      stored.back().datasets.push_back(transfer(variable, Device::cpu()));
    }
  }
  return write_hdf5(stored);
}

SavedWeights::SavedWeights(std::string_view image, std::string name) : name_(std::move(name)) {
  for (const auto& [path, tensor] : read_hdf5(image, name_)) {
    if (path.find("vars/") == std::string::npos) {
      fail(
          "{}: {}: expected Keras 3's layout, such as layers/dense/vars/0; if this is an older "
          ".h5 file, load it in Keras 3 and save it as .keras or .weights.h5",
          name_, printable(path));
    }
    if (path.starts_with("optimizer/")) {
      optimizer_.emplace(path, tensor);
    } else {
      // The count of Keras's Normalization is an integer, and all weights here are floats.
      const bool is_count = tensor.rank() == 0 && tensor.dtype() == DType::Int64;
      layers_.emplace(present_path(path),
                      is_count ? Tensor::from<float>({tensor.item()}, {}) : tensor);
    }
  }
}

void SavedWeights::find_order_for(const Model& model, bool with_optimizer, std::string_view image,
                                  const std::function<std::optional<Json>()>& config) {
  const EagerScope eager;
  const auto& setup = ModelImpl::of(model).setup;
  const bool has_slots =
      with_optimizer && setup &&
      optimizer_.size() > OptimizerImpl::of(setup->optimizer).variables_for({}).size();
  order_.masks = find_order(
      model, has_slots ? &setup->optimizer : nullptr,
      {layers_, optimizer_, config, [&] { return read_hdf5_names(image, name_); }}, name_);
}

SavedWeights::Assignment SavedWeights::match(const Variable& variable, Datasets& left,
                                             const std::string& path,
                                             std::string_view remedy) const {
  const auto entry = left.extract(path);
  const TensorType expected{variable.shape(), variable.dtype()};
  if (entry.empty() || type_of(entry.mapped()) != expected) {
    fail("{}: {}: expected {} for \"{}\", got {}; {}", name_, path, to_string(expected),
         variable.name(), entry.empty() ? "nothing" : to_string(type_of(entry.mapped())), remedy);
  }
  return {variable, entry.mapped()};
}

SavedWeights::Assignments SavedWeights::match_layers(const Model& model) const {
  constexpr std::string_view kRemedy = "the model must have the layers of the one that was saved";
  Datasets left = layers_;
  Assignments assignments;
  for (const Group& group : layer_groups(model, order_)) {
    for (std::size_t i = 0; i < group.variables.size(); ++i) {
      assignments.push_back(
          match(group.variables[i], left, fmt::format("{}/{}", group.path, i), kRemedy));
    }
  }
  if (!left.empty()) {
    fail("{}: {}: the model has no weight for this {}; {}", name_,
         printable(left.begin()->first, 200), to_string(type_of(left.begin()->second)), kRemedy);
  }
  return assignments;
}

SavedWeights::Assignments SavedWeights::match_optimizer(const Optimizer& optimizer,
                                                        const Model& model) const {
  constexpr std::string_view kRemedy =
      "the state is another optimizer's, or for other trainable weights; load the weights alone, "
      "with {.optimizer = false} or by naming a new --optimizer";
  if (optimizer_.empty()) return {};
  const EagerScope eager;
  const Variables variables = optimizer_group(optimizer, model, order_).variables;
  // Keras makes the slots at the first step. Before it, a file has only the counters.
  const std::size_t counters = OptimizerImpl::of(optimizer).variables_for({}).size();
  const auto steps = optimizer_.find(fmt::format("{}/0", kOptimizerGroup));
  const bool unused = optimizer_.size() == counters && steps != optimizer_.end() &&
                      steps->second.size() == 1 && steps->second.item() == 0;
  if (!unused && optimizer_.size() != variables.size()) {
    fail("{}: {}: expected {} values for \"{}\", got {}; {}", name_, kOptimizerGroup,
         variables.size(), optimizer.name(), optimizer_.size(), kRemedy);
  }
  Datasets left = optimizer_;
  Assignments assignments;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const Variable& variable = variables[i];
    assignments.push_back(
        i < optimizer_.size()
            ? match(variable, left, fmt::format("{}/{}", kOptimizerGroup, i), kRemedy)
            : Assignment{variable, zeros(variable.shape(), variable.dtype())});
  }
  return assignments;
}

bool SavedWeights::equal_layers_of(const Model& model) const {
  return std::ranges::all_of(match_layers(model), [](const Assignment& pair) {
    const Tensor present = transfer(pair.variable, Device::cpu());
    return std::memcmp(present.data(), pair.value.data(), type_of(present).bytes()) == 0;
  });
}

void SavedWeights::load_layers(const Model& model) const {
  for (const auto& [variable, value] : match_layers(model)) variable.assign(value);
}

void SavedWeights::load_optimizer(const Optimizer& optimizer, const Model& model) const {
  for (const auto& [variable, value] : match_optimizer(optimizer, model)) variable.assign(value);
}

void SavedWeights::load_all(const Model& model) const {
  const Assignments layers = match_layers(model);
  if (const auto& setup = ModelImpl::of(model).setup) load_optimizer(setup->optimizer, model);
  for (const auto& [variable, value] : layers) variable.assign(value);
}

}  // namespace surefit::keras
