#include "verify/verified_function.h"

#include <optional>
#include <utility>

#include "verify/fallback.h"

namespace surefit::verify {

Tensors VerifiedFunction::operator()(const Tensors& arguments, Policy policy) {
  const Fallback fallback{.job = job_,
                          .may_move = policy.may_move,
                          .can_resume = [this] { return function_.is_held_to_gpu(); },
                          .move =
                              [&](const Finding& warning) {
                                policy.is_on = false;
                                function_.move_to_cpu();
                                const std::lock_guard lock(mutex_);
                                findings_.push_back(warning);
                              }};
  return fallback.attempt(
      [&] { return policy.is_on ? verified(arguments) : function_(arguments); });
}

Tensors VerifiedFunction::verified(const Tensors& arguments) {
  return function_(arguments, [&](const std::shared_ptr<Plan>& plan) {
    verifier_.admit({.plan = plan,
                     .arguments = arguments,
                     .function = std::cref(function_.uncompiled()),
                     .batch = [&] { return arguments; }},
                    1);
  });
}

std::vector<Finding> VerifiedFunction::take_findings() {
  std::optional<Finding> of_shapes = function_.take_finding();
  const std::lock_guard lock(mutex_);
  if (of_shapes) findings_.push_back(std::move(*of_shapes));
  return std::exchange(findings_, {});
}

}  // namespace surefit::verify
