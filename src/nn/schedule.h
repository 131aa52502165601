#pragma once

#include <functional>
#include <string_view>

#include "nn/description.h"
#include "surefit/schedules.h"

namespace surefit {

/// Keras has no option for most warm-ups, and refuses options that it does not know. So a
/// schedule's name, which Keras keeps, ends in this mark and the number of steps.
constexpr std::string_view kWarmUpMark = "_surefit_v1_warmup_";

/// The inside of a LearningRate that is a schedule.
class ScheduleImpl {
 public:
  /// Null for a number.
  static const ScheduleImpl* of(const LearningRate& rate) { return rate.schedule_.get(); }
  static double number_of(const LearningRate& rate) { return rate.rate_; }

  Description description;
  std::function<Tensor(const Tensor& step)> rate_at;
};

/// Throws unless `rate` is a finite float32 that is not negative.
void check_rate(std::string_view user, std::string_view what, double rate);

}  // namespace surefit
