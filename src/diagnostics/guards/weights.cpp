#include "diagnostics/guards/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <string_view>
#include <unordered_set>

#include "core/tensor_impl.h"
#include "ir/variable_impl.h"
#include "surefit/ops.h"

namespace surefit::guards {
namespace {

constexpr std::int64_t kElementsRead = 4096;

std::size_t hash_of(const Tensor& host, std::int64_t most = kMaxElements) {
  return std::hash<std::string_view>()(
      {static_cast<const char*>(host.data()), std::min(host.size(), most) * size_of(host.dtype())});
}

/// Its first elements, which a GPU hands over at once however large it is.
Tensor peek_at_start(const Variable& variable) {
  const VariableImpl& impl = VariableImpl::of(variable);
  const TensorType start{{std::min(impl.type.size(), kElementsRead)}, impl.type.dtype};
  return transfer(TensorImpl::make(start, impl.device, impl.storage), Device::cpu());
}

}  // namespace

Tensor peek(const Variable& variable) {
  const VariableImpl& impl = VariableImpl::of(variable);
  return transfer(TensorImpl::make(impl.type, impl.device, impl.storage), Device::cpu());
}

Weights::Weights(const GraphAnalysis& step) {
  for (const State& state : step.graph().states) {
    if (!state.changes() || !is_floating(state.variable.dtype())) continue;
    // Layers' statistics count. Metrics may be infinite, and the optimizer's state shows in the
    // weights.
    const Node* update = step.graph().producer(state.after);
    const bool is_statistic = update != nullptr && is_in(*update, Site::Part::Layer);
    if (!state.variable.trainable() && !is_statistic) continue;
    const Tensor value = peek(state.variable);
    if (first_non_finite(value)) continue;
    weights_.push_back({state.variable, step.user_of(state), hash_of(value),
                        hash_of(value, kElementsRead), summarize(value, kElementsRead).rms});
  }
  first_largest_ = largest();
}

bool Weights::finite() {
  if (weights_.empty()) return true;
  const Device device = weights_[0].variable.device();
  if (!device.is_gpu()) return !spoiled().defined();
  if (!add_up_) {
    // A count for each weight needs only a few kernels, which serve any model.
    counts_ = Variable(zeros({std::ssize(weights_)}), "counts", false);
    const auto add_up = [&] {
      Tensors counts;
      for (const Weight& weight : weights_) {
        const Tensor is_bad = logical_not(is_finite(reshape(weight.variable, {-1})));
        counts.push_back(sum(cast(is_bad, DType::Float32), 0, true));
      }
      counts_.assign(concatenate(counts, 0));
    };
    add_up_.emplace(add_up, CompileOptions{.device = device}, Tier::Generic);
  }
  add_up_->run();
  return std::ranges::max(numbers_of(peek(counts_))) == 0;
}

Variable Weights::spoiled() const {
  for (const Weight& weight : weights_) {
    if (first_non_finite(peek(weight.variable))) return weight.variable;
  }
  return {};
}

double Weights::largest() const {
  double most = 0;
  for (const Weight& weight : weights_) {
    if (weight.variable.trainable())
      most = std::max(most, summarize(peek_at_start(weight.variable), kElementsRead).largest());
  }
  return most;
}

Weights::Growth Weights::growth() const { return {first_largest_, largest()}; }

double Weights::inflation() const {
  double most = 0;
  for (const Weight& weight : weights_) {
    if (weight.variable.trainable() && weight.variable.shape().size() > 1 && weight.first_rms > 0)
      most = std::max(
          most, summarize(peek_at_start(weight.variable), kElementsRead).rms / weight.first_rms);
  }
  return most;
}

// Whole layers are judged, because a bias before a normalisation or a softmax rightly stays put.
std::optional<Findings> Weights::judge_movement(const GraphAnalysis& step, std::int64_t steps,
                                                bool must) const {
  std::unordered_set<const Site*> moved;
  for (const Weight& weight : weights_) {
    if (!weight.variable.trainable() || moved.contains(weight.layer)) continue;
    if (hash_of(peek_at_start(weight.variable)) != weight.first_hash_of_start ||
        hash_of(peek(weight.variable)) != weight.first_hash)
      moved.insert(weight.layer);
  }
  std::vector<const Site*> still;
  std::unordered_set<const Site*> judged = moved;
  for (const Weight& weight : weights_) {
    if (weight.variable.trainable() && weight.layer != nullptr &&
        judged.insert(weight.layer).second)
      still.push_back(weight.layer);
  }
  if (still.empty()) return Findings();
  const std::optional<double> rate = step.learning_rate();
  constexpr double kUselessRate = 1e-8;
  constexpr double kWarmRate = 1e-5;
  if (!must && (moved.empty() || rate.value_or(0) < kWarmRate)) return std::nullopt;
  if (rate && *rate < kUselessRate) {
    return Findings{
        {"not-learning", Severity::Warning,
         fmt::format("the weights of {} are unchanged after {} steps, at a learning rate of {:g}",
                     to_string(still[0]), steps, *rate),
         "raise the learning rate"}};
  }
  return Findings{
      {"no-gradient", Severity::Warning,
       fmt::format("the weights of {}{} are unchanged after {} steps, so their gradients are "
                   "zero or too small to count",
                   to_string(still[0]),
                   still.size() > 1 ? fmt::format(" and {} more layers", still.size() - 1) : "",
                   steps),
       "look for weights that all start at zero, and for dead ReLUs or saturated activations "
       "after that layer"}};
}

}  // namespace surefit::guards
