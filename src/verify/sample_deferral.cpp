#include "verify/sample_deferral.h"

#include <algorithm>
#include <array>

#include "compiler/deferral.h"
#include "core/dtypes.h"

namespace surefit::verify {
namespace {

/// Takes an element of each table through one idle step.
void take_step(const CatchUpKernel& kernel, const Program& program, int step, Buffers& buffers,
               std::vector<Interval>& elements) {
  std::vector<Interval> values(program.size());
  for (int id = kAxisCount; id < program.size(); ++id) {
    const Instruction& each = program[id];
    if (each.code == Instruction::Code::Scalar) {
      std::array<Interval, 3> in{Interval::exactly(0), Interval::exactly(0), Interval::exactly(0)};
      for (std::size_t i = 0; i < each.operands.size(); ++i) in.at(i) = values[each.operands[i]];
      values[id] = apply(each.op, each.dtype, in[0], in[1], in[2]);
    } else if (each.code == Instruction::Code::Literal) {
      const Literal& literal = each.literal;
      const double number =
          is_floating(each.dtype) ? literal.real : static_cast<double>(literal.integer);
      values[id] = held_in(each.dtype, Interval::exactly(number));
    } else if (const auto table = std::ranges::find(kernel.outputs, each.buffer);
               table != kernel.outputs.end()) {
      values[id] = elements[table - kernel.outputs.begin()];
    } else {
      values[id] = held_in(each.dtype, Interval::exactly(buffers.element(each.buffer, step)));
    }
  }
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = values[program.stores[i].value];
}

Interval element_in(Buffers& buffers, int slot, std::int64_t position) {
  return held_in(buffers.type(slot).dtype, Interval::exactly(buffers.element(slot, position)));
}

}  // namespace

Samples sample_catch_up(const Kernel& native, Buffers& buffers, bool /*tf32*/, Coverage coverage) {
  const CatchUpKernel kernel(native, buffers.slots());
  const Program program = kernel.idle_step();
  const std::int64_t inner = kernel.attrs.inner;
  const auto last = static_cast<int>(buffers.element(kernel.last_step, 0));
  Samples samples;
  // Each element of a table costs a download.
  for (const std::int64_t position :
       choose_positions(kernel.rows * inner, kernel.attrs.size, coverage)) {
    const std::int64_t row = position / inner;
    const auto id =
        kernel.ids < 0 ? row : static_cast<std::int64_t>(buffers.element(kernel.ids, row));
    if (id < 0 || id >= kernel.attrs.size) continue;
    std::vector<Interval> elements;
    for (const int table : kernel.tables)
      elements.push_back(element_in(buffers, table, id * inner + position % inner));
    for (auto step = static_cast<int>(buffers.element(kernel.last_of_row, id)); step < last;)
      take_step(kernel, program, ++step, buffers, elements);
    for (std::size_t i = 0; i < elements.size(); ++i)
      samples.push_back({kernel.outputs[i], position, elements[i]});
  }
  return samples;
}

Samples sample_put_rows(const Kernel& kernel, Buffers& buffers, bool /*tf32*/, Coverage coverage) {
  Samples samples;
  for (const RowsToPut& part : rows_to_put(kernel, buffers.slots())) {
    for (const std::int64_t position : choose_positions(part.count * part.inner, 1, coverage)) {
      const auto id = static_cast<std::int64_t>(buffers.element(part.ids, position / part.inner));
      if (id < 0) continue;
      samples.push_back({part.table, id * part.inner + position % part.inner,
                         element_in(buffers, part.rows, position)});
    }
  }
  return samples;
}

}  // namespace surefit::verify
