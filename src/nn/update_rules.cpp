// The optimizers. Each rule is written with ordinary operations, so it fuses into the step.

#include <cmath>

#include "nn/names.h"
#include "nn/optimizer.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

class SGDRule : public OptimizerImpl {
 public:
  explicit SGDRule(const SGDOptions& options)
      : OptimizerImpl(
            "sgd", {"SGD", {{"momentum", options.momentum}, {"nesterov", options.nesterov}}},
            options.learning_rate, options.momentum == 0 ? SlotGroups{} : SlotGroups{{"momentum"}}),
        options_(options) {
    if (!(options.momentum >= 0 && options.momentum <= 1)) {
      fail("SGD: momentum must be from 0 to 1, got {}", options.momentum);
    }
  }

 private:
  void update(const std::vector<Update>& updates, const Tensor& rate,
              const Tensor& /*step*/) const override {
    for (const auto& [variable, gradient, slots] : updates) {
      const Tensor descent = gradient * rate;
      if (slots.empty()) {
        variable.assign_sub(descent);
        continue;
      }
      const Tensor velocity = slots[0] * options_.momentum - descent;
      slots[0].assign(velocity);
      variable.assign_add(options_.nesterov ? velocity * options_.momentum - descent : velocity);
    }
  }

  SGDOptions options_;
};

class AdamRule : public OptimizerImpl {
 public:
  explicit AdamRule(const AdamOptions& options)
      : OptimizerImpl("adam",
                      {"Adam",
                       {{"beta_1", options.beta_1},
                        {"beta_2", options.beta_2},
                        {"epsilon", options.epsilon},
                        {"amsgrad", options.amsgrad}}},
                      options.learning_rate, slot_groups(options.amsgrad)),
        options_(options) {
    require_decay("beta_1", options.beta_1);
    require_decay("beta_2", options.beta_2);
    if (!(options.epsilon >= 0 && std::isfinite(options.epsilon))) {
      fail("Adam: epsilon must be finite and not negative, got {}", options.epsilon);
    }
  }

 private:
  static SlotGroups slot_groups(bool amsgrad) {
    SlotGroups groups{std::vector<std::string>{"momentum", "velocity"}};
    if (amsgrad) groups.push_back({"velocity_hat"});
    return groups;
  }

  static void require_decay(const char* name, double beta) {
    if (!(beta >= 0 && static_cast<float>(beta) < 1)) {
      fail("Adam: {} must be at least 0 and below 1, got {}", name, beta);
    }
  }

  void update(const std::vector<Update>& updates, const Tensor& rate,
              const Tensor& step) const override {
    const Tensor t = cast(step, DType::Float32);
    const Tensor step_size =
        rate * sqrt(1 - pow(options_.beta_2, t)) / (1 - pow(options_.beta_1, t));
    for (const auto& [variable, gradient, slots] : updates) {
      const Tensor m = move_towards(slots[0], gradient, 1 - options_.beta_1);
      Tensor v = move_towards(slots[1], square(gradient), 1 - options_.beta_2);
      if (options_.amsgrad) {
        v = maximum(slots[2], v);
        slots[2].assign(v);
      }
      variable.assign_sub(m * step_size / (sqrt(v) + options_.epsilon));
    }
  }

  /// Updates a moving average, and returns its new value.
  static Tensor move_towards(const Variable& average, const Tensor& target, double share) {
    const Tensor before = average;
    Tensor after = before + (target - before) * share;
    average.assign(after);
    return after;
  }

  AdamOptions options_;
};

constexpr Named<Optimizer (*)()> kOptimizers[] = {
    {"adam", []() -> Optimizer { return Adam(); }},
    {"sgd", []() -> Optimizer { return SGD(); }},
};

}  // namespace

SGD::SGD(const SGDOptions& options) : Optimizer(std::make_shared<SGDRule>(options)) {}
Adam::Adam(const AdamOptions& options) : Optimizer(std::make_shared<AdamRule>(options)) {}

Optimizer::Optimizer(const std::string& name)
    : Optimizer(look_up<Optimizer (*)()>("optimizer", name, kOptimizers).value()) {}

}  // namespace surefit
