// The members of Variable that convert or compute a new value, and so need operations.

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "ir/variable_impl.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {

void Variable::assign(const Tensor& value) const {
  VariableImpl& impl = VariableImpl::of(*this);
  const bool converts =
      TensorImpl::of(value).is_number && common_dtype({scalar_of({}, dtype()), value}) == dtype();
  const Tensor given = converts ? full(shape(), value, dtype(), impl.device) : value;
  if (type_of(given) != impl.type) {
    fail("assign: variable \"{}\" is {}, got {}", impl.name, to_string(impl.type),
         to_string(type_of(value)));
  }
  assign_without_conversion(*this, given);
}

void Variable::assign_add(const Tensor& change) const { assign(value() + change); }
void Variable::assign_sub(const Tensor& change) const { assign(value() - change); }

}  // namespace surefit
