#include "backend/cpu/product_operand.h"

#include <algorithm>

namespace surefit::cpu {
namespace {

using Code = Instruction::Code;

/// A program for `index` along `axis` alone, as a single line.
TileProgram offsets_along(Program program, const Index& index, Axis axis, Axis other) {
  program.result = program.add({.code = Code::Position, .dtype = DType::Int64, .index = index});
  return {program, {.major = other, .minor = axis}};
}

}  // namespace

ProductOperand::ProductOperand(const Program& program, Axis outer) {
  const AxisSet both = axis_bit(outer) | axis_bit(kDepth);
  for (const Instruction& each : program.instructions) {
    if (each.code != Code::Load || (each.axes & both) != both) continue;
    const auto& terms = each.index.terms;
    along_depth_ = std::none_of(terms.begin(), terms.end(), [&](const Term& term) {
      return term.source == outer && term.stride == 1;
    });
  }

  const Instruction& load = program[program.result];
  Index by_outer{load.index.offset};
  Index by_depth;
  bool separates = load.code == Code::Load;
  for (const Term& term : load.index.terms) {
    const AxisSet axes = program[term.source].axes;
    separates = separates && (axes & both) != both;
    ((axes & axis_bit(kDepth)) != 0 ? by_depth : by_outer).terms.push_back(term);
  }
  if (separates) {
    buffer_ = load.buffer;
    outer_offsets_ = offsets_along(program, by_outer, outer, kDepth);
    depth_offsets_ = offsets_along(program, by_depth, kDepth, outer);
  } else {
    elements_.emplace(program,
                      along_depth_ ? TileLayout{outer, kDepth} : TileLayout{kDepth, outer});
  }
}

Block ProductOperand::block(std::int64_t batch, const Range& outer, const Range& depth,
                            const Bindings& bindings, Scratch& scratch) const {
  const Range& lines = along_depth_ ? outer : depth;
  const Range& places = along_depth_ ? depth : outer;
  // An odd number of cache lines apart, so that a column spreads over all the cache's sets.
  const std::int64_t stride = (ceil_div(places.size(), 16) | 1) * 16;
  const std::int64_t tables = round_up(outer.size() + depth.size(), 8);
  auto* outer_table =
      scratch.reserve<std::int64_t>(tables + (elements_ ? lines.size() * stride / 2 : 0));
  std::int64_t* depth_table = outer_table + outer.size();
  if (outer_offsets_ && depth_offsets_) {
    outer_offsets_->run({batch, {0, 1}, outer, outer_table}, bindings);
    depth_offsets_->run({batch, {0, 1}, depth, depth_table}, bindings);
    return {static_cast<const float*>(bindings.addresses[buffer_]), outer_table, depth_table};
  }
  auto* values = reinterpret_cast<float*>(outer_table + tables);
  if (elements_) elements_->run({batch, lines, places, values, stride}, bindings);
  for (std::int64_t i = 0; i < outer.size(); ++i) outer_table[i] = along_depth_ ? i * stride : i;
  for (std::int64_t k = 0; k < depth.size(); ++k) depth_table[k] = along_depth_ ? k : k * stride;
  return {values, outer_table, depth_table};
}

}  // namespace surefit::cpu
