#include "nn/optimizer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "nn/inspect.h"
#include "ops/eager_scope.h"
#include "surefit/ops.h"

namespace surefit {

OptimizerImpl::OptimizerImpl(std::string name, Description description, double rate,
                             SlotGroups groups)
    : name_(std::move(name)), description_(std::move(description)), groups_(std::move(groups)) {
  const EagerScope eager;
  // Keras counts in int32, which a fast GPU step would overflow within hours.
  iterations_ = Variable(zeros({}, DType::Int64), name_ + "/iteration", false);
  learning_rate_ = Variable(zeros({}), name_ + "/learning_rate", false);
  set_learning_rate(rate);
}

void OptimizerImpl::apply(const Tensors& gradients, const Variables& variables) {
  check(gradients, variables);
  std::vector<Update> updates;
  updates.reserve(variables.size());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    updates.push_back({variables[i], gradients[i], slots_of(variables[i])});
  }
  const Tensor step = iterations_ + 1;
  update(updates, learning_rate_, step);
  iterations_.assign(step);
}

void OptimizerImpl::build(const Variables& variables) {
  for (const Variable& variable : variables) slots_of(variable);
}

void OptimizerImpl::check(const Tensors& gradients, const Variables& variables) const {
  const std::string& who = description_.class_name;
  if (gradients.size() != variables.size()) {
    fail("{}: got {} gradients for {} variables", who, gradients.size(), variables.size());
  }
  if (variables.empty()) {
    fail("{}: got no variables; a layer has none until it is built or first called", who);
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const Variable& variable = variables[i];
    if (!variable.defined() || !gradients[i].defined()) {
      fail("{}: variable {} or its gradient is undefined", who, i);
    }
    const TensorType type{variable.shape(), variable.dtype()};
    if (!is_floating(type.dtype) || type_of(gradients[i]) != type) {
      fail("{}: variable {} (\"{}\") is {} and its gradient {}; expected floats of one shape", who,
           i, variable.name(), to_string(type), to_string(type_of(gradients[i])));
    }
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      if (!variables[earlier].same_as(variable)) continue;
      fail("{}: variables {} and {} are both \"{}\"; list it once", who, earlier, i,
           variable.name());
    }
  }
}

Variables OptimizerImpl::slots_of(const Variable& variable) {
  const auto known = std::ranges::find_if(
      tracked_, [&](const Tracked& tracked) { return tracked.variable.same_as(variable); });
  if (known != tracked_.end()) return known->slots;

  const EagerScope eager;
  Variables slots;
  for (const std::vector<std::string>& group : groups_) {
    for (const std::string& slot : group) {
      // Zeros made on the CPU and copied need no GPU kernel to be compiled for each shape.
      slots.emplace_back(zeros(variable.shape(), variable.dtype()).to(variable.device()),
                         fmt::format("{}/{}/{}", name_, variable.name(), slot), false);
    }
  }
  tracked_.push_back({variable, slots});
  return slots;
}

double OptimizerImpl::learning_rate() const { return learning_rate_.value().item(); }
std::int64_t OptimizerImpl::iterations() const { return iterations_.value().item<std::int64_t>(); }

void OptimizerImpl::set_learning_rate(double rate) {
  if (!(rate >= 0 && rate <= std::numeric_limits<float>::max())) {
    fail("{}: the learning rate must be finite and not negative, got {}", description_.class_name,
         rate);
  }
  learning_rate_.assign(rate);
}

Variables OptimizerImpl::variables() const {
  Variables state{iterations_, learning_rate_};
  std::size_t first = 0;
  for (const std::vector<std::string>& group : groups_) {
    for (const Tracked& tracked : tracked_) {
      for (std::size_t i = 0; i < group.size(); ++i) state.push_back(tracked.slots[first + i]);
    }
    first += group.size();
  }
  return state;
}

Description OptimizerImpl::describe() const {
  Description description = description_;
  description.config["name"] = name_;
  description.config["learning_rate"] = learning_rate();
  return description;
}

Optimizer::Optimizer(std::shared_ptr<OptimizerImpl> impl) : impl_(std::move(impl)) {}

void Optimizer::apply(const Tensors& gradients, const Variables& variables) const {
  impl_->apply(gradients, variables);
}

const std::string& Optimizer::name() const { return impl_->name(); }
double Optimizer::learning_rate() const { return impl_->learning_rate(); }
void Optimizer::set_learning_rate(double rate) const { impl_->set_learning_rate(rate); }
std::int64_t Optimizer::iterations() const { return impl_->iterations(); }
Variables Optimizer::variables() const { return impl_->variables(); }

Description describe(const Optimizer& optimizer) { return OptimizerImpl::of(optimizer).describe(); }

}  // namespace surefit
