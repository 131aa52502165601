#include "ops/whole.h"

#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"

namespace surefit {
namespace {

thread_local bool is_exporting = false;

[[noreturn]] void refuse_to_compute() {
  fail(
      "it takes the value or the gradient of a pooling, normalization, resizing, sort or "
      "cumulative sum while it is traced");
}

}  // namespace

constexpr OpDef kWhole{
    .name = "whole",
    .kind = OpKind::Composite,
    .infer = [](const Types&, const Attrs& attrs) { return Types{attrs.as<WholeAttrs>().result}; },
    .gradient = [](const GradArgs&) -> Tensors { refuse_to_compute(); },
    .expand = [](const Tensors&, const Attrs&) -> Tensors { refuse_to_compute(); }};

void WholeAttrs::list(AttrWriter& write) const {
  write("operation", operation);
  write("shape", result.shape);
  write("dtype", result.dtype);
  write("axis", axis);
  write("epsilon", epsilon);
  sliding.list(write);
}

bool stays_whole(const Tensor& x) {
  return is_exporting && dispatch().tracer != nullptr && is_traced(x);
}

ExportScope::ExportScope() : outer_(std::exchange(is_exporting, true)) {}
ExportScope::~ExportScope() { is_exporting = outer_; }

}  // namespace surefit
