#include "nn/running_mean.h"

#include "ops/eager_scope.h"
#include "surefit/ops.h"

namespace surefit {

RunningMean::RunningMean(const std::string& name, DType total) {
  const EagerScope eager;
  total_ = Variable(zeros({}, total), name + "/total", false);
  count_ = Variable(zeros({}, DType::Int64), name + "/count", false);
  if (is_floating(total)) excess_ = Variable(zeros({}, total), name + "/excess", false);
}

void RunningMean::add(const Tensor& total, std::int64_t count) const {
  count_.assign_add(count);
  if (!excess_.defined()) {
    total_.assign_add(cast(total, total_.dtype()));
    return;
  }
  const Tensor before = total_;
  const Tensor term = total - excess_;
  const Tensor after = before + term;
  // An infinite total stays infinite, instead of becoming NaN through its excess.
  excess_.assign(where(is_finite(after), (after - before) - term, 0.0));
  total_.assign(after);
}

Tensor RunningMean::result() const { return total_ / maximum(count_, 1); }

void RunningMean::reset() const {
  total_.assign(0);
  count_.assign(0);
  if (excess_.defined()) excess_.assign(0);
}

}  // namespace surefit
