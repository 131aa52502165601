#include "compiler/deferral.h"

#include <algorithm>
#include <utility>

#include "compiler/fusion/program_writer.h"
#include "core/errors.h"

namespace surefit {
namespace {

Types tables_among(const Types& inputs, const Attrs& attrs) {
  return {inputs.begin(), inputs.begin() + std::ssize(attrs.as<CatchUpAttrs>().idle_step->results)};
}

Types rows_of_tables(const Types& inputs, const Attrs& attrs) {
  Types types = tables_among(inputs, attrs);
  for (TensorType& type : types)
    type.shape = {1, inputs.back().size(), attrs.as<CatchUpAttrs>().inner};
  return types;
}

Types first_third(const Types& inputs, const Attrs& /*attrs*/) {
  return {inputs.begin(), inputs.begin() + std::ssize(inputs) / 3};
}

}  // namespace

// Only the compiler makes these, so they are not listed among the operations.
constexpr OpDef kCatchUp{.name = "catch_up",
                         .kind = OpKind::Native,
                         .infer = tables_among,
                         .gradient = no_gradient,
                         .in_place = true};
constexpr OpDef kCaughtUpRows{"caught_up_rows", OpKind::Native, rows_of_tables, no_gradient};
constexpr OpDef kPutRows{.name = "put_rows",
                         .kind = OpKind::Native,
                         .infer = first_third,
                         .gradient = no_gradient,
                         .in_place = true};

CatchUpKernel::CatchUpKernel(const Kernel& kernel, const std::vector<Slot>& slots)
    : attrs(kernel.attrs.as<CatchUpAttrs>()),
      tables(kernel.inputs.begin(), kernel.inputs.begin() + std::ssize(kernel.outputs)),
      histories(kernel.inputs.begin() + std::ssize(tables),
                kernel.inputs.begin() + std::ssize(attrs.idle_step->arguments)),
      outputs(kernel.outputs),
      last_of_row(kernel.inputs[attrs.idle_step->arguments.size()]),
      last_step(kernel.inputs[attrs.idle_step->arguments.size() + 1]),
      ids(kernel.op == &kCaughtUpRows ? kernel.inputs.back() : -1),
      rows(ids >= 0 ? slots[ids].type.size() : attrs.size) {}

Program CatchUpKernel::idle_step() const {
  const Graph& graph = *attrs.idle_step;
  Program program;
  ProgramWriter writer(graph, program, [](ValueId, const Index&) { return std::nullopt; });
  // Only row 0 is ever run. Without a term for it, the CPU would copy each value to all rows.
  const std::int64_t columns = rows * attrs.inner;
  const Index element = Index::of(kRow, 2) * columns + Index::of(kColumn, columns);
  std::vector<int> results;
  for (const ValueId result : graph.results) results.push_back(writer.element(result, {}));

  // The writer took each argument for a buffer of one element.
  Program placed;
  for (int id = kAxisCount; id < program.size(); ++id) {
    Instruction instruction = program[id];
    if (instruction.code == Instruction::Code::Load) {
      const auto argument = static_cast<std::size_t>(graph.values[instruction.buffer].index);
      const bool is_table = argument < outputs.size();
      instruction.buffer = is_table ? outputs[argument] : histories[argument - outputs.size()];
      instruction.index = is_table ? element : Index::of(kBatch, kMostDeferredSteps + 1);
    }
    placed.add(std::move(instruction));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    placed.stores.push_back({outputs[i], results[i], element});
  return placed;
}

std::vector<RowsToPut> rows_to_put(const Kernel& kernel, const std::vector<Slot>& slots) {
  std::vector<RowsToPut> all;
  const std::size_t tables = kernel.outputs.size();
  for (std::size_t i = 0; i < tables; ++i) {
    const int rows = kernel.inputs[tables + i], ids = kernel.inputs[2 * tables + i];
    const std::int64_t count = slots[ids].type.size();
    all.push_back({kernel.outputs[i], rows, ids, count, slots[rows].type.size() / count});
  }
  return all;
}

void append_closing(const Graph& graph, Schedule& schedule, const Graph& closing_graph,
                    Schedule closing) {
  const auto renumber = [&](int& buffer) {
    const Slot& own = closing.slots[buffer];
    const auto same = std::ranges::find_if(schedule.slots, [&](const Slot& slot) {
      return own.role == Slot::Role::State && slot.role == Slot::Role::State &&
             graph.states[slot.index].variable.same_as(closing_graph.states[own.index].variable);
    });
    if (same == schedule.slots.end())
      fail<Error>("internal error: a closing stage uses a buffer that its step does not");
    buffer = static_cast<int>(same - schedule.slots.begin());
  };
  schedule.closing_stages = closing.stages.size();
  for (Stage& stage : closing.stages) {
    for (Kernel& kernel : stage) {
      Kernel::visit_reads(kernel, renumber);
      Kernel::visit_writes(kernel, renumber);
    }
    schedule.stages.push_back(std::move(stage));
  }
}

}  // namespace surefit
