// Branches and loops. Each Python function takes and returns flat lists of tensors.

#include <nanobind/stl/pair.h>

#include <utility>

#include "bindings.h"
#include "core/errors.h"
#include "ir/trace.h"
#include "ops/indexing.h"
#include "surefit/control_flow.h"

namespace surefit::python {
namespace {

using BranchFunction = nb::typed<nb::callable, Operands()>;
using Condition = nb::typed<nb::callable, nb::handle(TensorList)>;
using ScanBody = nb::typed<nb::callable, std::pair<Operands, Operands>(TensorList, TensorList)>;

Branch branch_of(nb::handle function) {
  return [function] { return operands(function()); };
}

Tensors choose(nb::handle index, const nb::typed<nb::list, BranchFunction>& functions) {
  std::vector<Branch> branches;
  for (const nb::handle function : functions) branches.push_back(branch_of(function));
  return switch_case(operand(index), branches);
}

std::pair<Tensors, Tensors> scan_rows(const ScanBody& body, Operands carry, Operands sequences,
                                      std::optional<std::int64_t> length, bool reverse) {
  const auto step = [&](const Tensors& now, const Tensors& rows) {
    const nb::object next = body(Tensors(now), Tensors(rows));
    return ScanResult{operands(next[0]), operands(next[1])};
  };
  ScanResult result = scan(step, operands(carry), operands(sequences), {length, reverse});
  return {std::move(result.carry), std::move(result.outputs)};
}

Tensors loop_while(const Condition& condition, const TensorFunction& body, Operands carry,
                   nb::handle most_iterations) {
  return while_loop([&](const Tensors& now) { return operand(condition(Tensors(now))); },
                    borrowed_function(body), operands(carry), optional_operand(most_iterations));
}

/// What the variables held at one point of a trace.
class SavedVariables {
 public:
  void restore() const {
    if (&present_trace() != trace_) fail("variables are restored in the trace that saved them");
    trace_->restore_variables(saved_);
  }

 private:
  static Trace& present_trace() {
    if (dispatch().tracer == nullptr) fail("variables are saved and restored only in a trace");
    return dynamic_cast<Trace&>(*dispatch().tracer);
  }

  Trace* trace_ = &present_trace();
  std::vector<ValueId> saved_ = trace_->save_variables();
};

}  // namespace

void bind_control(nb::module_& m) {
  nb::class_<SavedVariables>(m, "SavedVariables",
                             "What the variables hold at this point of the present trace.")
      .def(nb::init<>())
      .def("restore", &SavedVariables::restore);
  m.def("switch_case", &choose, "index"_a, "branches"_a);
  m.def("scan", &scan_rows, "body"_a, "carry"_a, "sequences"_a, "length"_a = nb::none(),
        "reverse"_a = false);
  m.def("while_loop", &loop_while, "condition"_a, "body"_a, "carry"_a,
        "most_iterations"_a = nb::none());
  m.def(
      "remat", [](const BranchFunction& function) { return remat(branch_of(function)); },
      "function"_a);
  m.def(
      "update_slice",
      [](const Tensor& x, const Tensor& start, const Tensor& part, int axis) {
        return update_slice(x, start, part, axis);
      },
      "x"_a, "start"_a, "part"_a, "axis"_a,
      "`x` with `part` along `axis` from the int32 `start` on. Nothing checks that it fits.");
}

}  // namespace surefit::python
