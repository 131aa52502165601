// The optimizers. Each rule is written with ordinary operations, so it fuses into the step.

#include "nn/names.h"
#include "nn/optimizer.h"
#include "nn/schedule.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

void require_share(const char* user, const char* name, double share) {
  if (!(share >= 0 && share <= 1)) fail("{}: {} must be from 0 to 1, got {}", user, name, share);
}

/// Updates a moving average, and returns its new value.
Tensor move_towards(const Variable& average, const Tensor& target, double share) {
  const Tensor before = average;
  Tensor after = before + (target - before) * share;
  average.assign(after);
  return after;
}

class SGDRule : public OptimizerImpl {
 public:
  explicit SGDRule(const SGDOptions& options)
      : OptimizerImpl(
            "sgd", {"SGD", {{"momentum", options.momentum}, {"nesterov", options.nesterov}}},
            Basics::of(options), options.momentum == 0 ? SlotGroups{} : SlotGroups{{"momentum"}}),
        options_(options) {
    require_share("SGD", "momentum", options.momentum);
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
  /// `kind` holds the class's name, and any options that Adam lacks.
  AdamRule(const char* name, const Description& kind, const AdamOptions& options)
      : OptimizerImpl(name, described(kind, options), Basics::of(options),
                      slot_groups(options.amsgrad)),
        options_(options) {
    require_decay(kind.class_name, "beta_1", options.beta_1);
    require_decay(kind.class_name, "beta_2", options.beta_2);
    check_rate(kind.class_name, "epsilon", options.epsilon);
  }

 private:
  static Description described(Description kind, const AdamOptions& options) {
    kind.config.insert({{"beta_1", options.beta_1},
                        {"beta_2", options.beta_2},
                        {"epsilon", options.epsilon},
                        {"amsgrad", options.amsgrad}});
    return kind;
  }

  static SlotGroups slot_groups(bool amsgrad) {
    SlotGroups groups{std::vector<std::string>{"momentum", "velocity"}};
    if (amsgrad) groups.push_back({"velocity_hat"});
    return groups;
  }

  static void require_decay(const std::string& user, const char* name, double beta) {
    if (!(beta >= 0 && static_cast<float>(beta) < 1)) {
      fail("{}: {} must be at least 0 and below 1, got {}", user, name, beta);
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

  AdamOptions options_;
};

class RMSpropRule : public OptimizerImpl {
 public:
  explicit RMSpropRule(const RMSpropOptions& options)
      : OptimizerImpl("rmsprop",
                      {"RMSprop",
                       {{"rho", options.rho},
                        {"momentum", options.momentum},
                        {"epsilon", options.epsilon},
                        {"centered", options.centered}}},
                      Basics::of(options), slot_groups(options)),
        options_(options) {
    require_share("RMSprop", "rho", options.rho);
    require_share("RMSprop", "momentum", options.momentum);
    check_rate("RMSprop", "epsilon", options.epsilon);
  }

 private:
  static SlotGroups slot_groups(const RMSpropOptions& options) {
    SlotGroups groups{{"velocity"}};
    if (options.momentum > 0) groups.push_back({"momentum"});
    if (options.centered) groups.push_back({"average_gradient"});
    return groups;
  }

  void update(const std::vector<Update>& updates, const Tensor& rate,
              const Tensor& /*step*/) const override {
    for (const auto& [variable, gradient, slots] : updates) {
      Tensor spread = move_towards(slots[0], square(gradient), 1 - options_.rho);
      if (options_.centered) {
        // Under a steady gradient, rounding can take this variance below 0.
        const Tensor average = move_towards(slots.back(), gradient, 1 - options_.rho);
        spread = maximum(spread - square(average), 0.0);
      }
      Tensor descent = rate * gradient / sqrt(spread + options_.epsilon);
      if (options_.momentum > 0) {
        descent = slots[1] * options_.momentum + descent;
        slots[1].assign(descent);
      }
      variable.assign_sub(descent);
    }
  }

  RMSpropOptions options_;
};

constexpr Named<Optimizer (*)()> kOptimizers[] = {
    {"adam", []() -> Optimizer { return Adam(); }},
    {"adamw", []() -> Optimizer { return AdamW(); }},
    {"rmsprop", []() -> Optimizer { return RMSprop(); }},
    {"sgd", []() -> Optimizer { return SGD(); }},
};

}  // namespace

SGD::SGD(const SGDOptions& options) : Optimizer(std::make_shared<SGDRule>(options)) {}
Adam::Adam(const AdamOptions& options)
    : Optimizer(std::make_shared<AdamRule>("adam", Description{"Adam"}, options)) {}
AdamW::AdamW(const AdamWOptions& options)
    : Optimizer(std::make_shared<AdamRule>(
          "adamw", Description{"AdamW", {{"weight_decay", options.weight_decay}}},
          AdamOptions{options.learning_rate, options.beta_1, options.beta_2, options.epsilon,
                      options.amsgrad, options.weight_decay, options.clipnorm, options.clipvalue,
                      options.global_clipnorm, options.gradient_accumulation_steps})) {}
RMSprop::RMSprop(const RMSpropOptions& options)
    : Optimizer(std::make_shared<RMSpropRule>(options)) {}

Optimizer::Optimizer(const std::string& name)
    : Optimizer(look_up<Optimizer (*)()>("optimizer", name, kOptimizers).value()) {}

}  // namespace surefit
