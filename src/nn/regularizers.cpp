#include "surefit/regularizers.h"

#include <cmath>
#include <utility>

#include "nn/inspect.h"
#include "nn/names.h"
#include "surefit/ops.h"

namespace surefit {

class RegularizerImpl {
 public:
  static const RegularizerImpl& of(const Regularizer& regularizer) {
    if (!regularizer.defined()) fail("this Regularizer is empty: check defined() before using it");
    return *regularizer.impl_;
  }

  Description description;
  double l1;
  double l2;
};

namespace regularizers {
namespace {

std::shared_ptr<const RegularizerImpl> penalty(Description description, double l1, double l2) {
  for (const double factor : {l1, l2}) {
    if (!std::isfinite(factor) || factor < 0) {
      fail("{}: a factor must be finite and not negative, got {}", description.class_name, factor);
    }
  }
  return std::make_shared<RegularizerImpl>(RegularizerImpl{std::move(description), l1, l2});
}

template <class T>
Regularizer with_defaults() {
  return T();
}

constexpr Named<Regularizer (*)()> kRegularizers[] = {
    {"l1", with_defaults<L1>},
    {"l1_l2", with_defaults<L1L2>},
    {"l2", with_defaults<L2>},
};

}  // namespace

L1::L1(double l1) : Regularizer(penalty({"L1", {{"l1", l1}}}, l1, 0)) {}
L2::L2(double l2) : Regularizer(penalty({"L2", {{"l2", l2}}}, 0, l2)) {}
L1L2::L1L2(double l1, double l2)
    : Regularizer(penalty({"L1L2", {{"l1", l1}, {"l2", l2}}}, l1, l2)) {}

}  // namespace regularizers

Regularizer::Regularizer(std::shared_ptr<const RegularizerImpl> impl) : impl_(std::move(impl)) {}

Regularizer::Regularizer(const std::string& name)
    : Regularizer(
          look_up<Regularizer (*)()>("regularizer", name, regularizers::kRegularizers).value()) {}

Tensor Regularizer::operator()(const Tensor& x) const {
  const RegularizerImpl& factors = RegularizerImpl::of(*this);
  const Tensor values = cast(x, DType::Float32);
  if (factors.l1 == 0) return sum(square(values)) * factors.l2;
  if (factors.l2 == 0) return sum(abs(values)) * factors.l1;
  return sum(abs(values) * factors.l1 + square(values) * factors.l2);
}

Description describe(const Regularizer& regularizer) {
  return RegularizerImpl::of(regularizer).description;
}

Description::Value nested_or_none(const Regularizer& regularizer) {
  return regularizer.defined() ? nested(describe(regularizer)) : Description::Value();
}

}  // namespace surefit
