#include "nn/running_mean.h"

#include "ir/eager_scope.h"
#include "surefit/ops.h"

namespace surefit {

RunningSum::RunningSum(const std::string& name, DType dtype, const Shape& shape) {
  const EagerScope eager;
  total_ = Variable(zeros(shape, dtype), name, false);
  if (is_floating(dtype)) excess_ = Variable(zeros(shape, dtype), name + "/excess", false);
}

void RunningSum::add(const Tensor& term) const {
  if (!excess_.defined()) {
    total_.assign_add(cast(term, total_.dtype()));
    return;
  }
  const Tensor before = total_;
  const Tensor corrected = term - excess_;
  const Tensor after = before + corrected;
  // An infinite total stays infinite, instead of becoming NaN through its excess.
  excess_.assign(where(is_finite(after), (after - before) - corrected, 0.0));
  total_.assign(after);
}

void RunningSum::reset() const {
  total_.assign(0);
  if (excess_.defined()) excess_.assign(0);
}

RunningMean::RunningMean(const std::string& name, DType total)
    : total_(name + "/total", total),
      count_(name + "/count", DType::Int64),
      weighted_total_(name + "/weighted_total", DType::Float32),
      weight_(name + "/weight", DType::Float32) {}

void RunningMean::add(const Tensor& total, std::int64_t count) const {
  count_.add(count);
  total_.add(total);
}

void RunningMean::add_weighted(const Tensor& total, const Tensor& weight) const {
  weighted_total_.add(total);
  weight_.add(weight);
}

Tensor RunningMean::result() const {
  return divide_or_zero(total_.value() + weighted_total_.value(), count_.value() + weight_.value());
}

void RunningMean::reset() const {
  for (const RunningSum* part : {&total_, &count_, &weighted_total_, &weight_}) part->reset();
}

Tensor divide_or_zero(const Tensor& a, const Tensor& b) {
  const Tensor zero = equal(b, 0);
  return where(zero, 0.0, a / where(zero, 1.0, b));
}

}  // namespace surefit
