#include "backend/cpu/gemm_operand.h"

#include <algorithm>
#include <array>

namespace surefit::cpu {

using Code = Instruction::Code;
using std::int64_t;

namespace {

bool runs_in_fours(const Index& by_k) {
  int units = 0;
  for (const Term& term : by_k.terms) {
    const bool is_unit = term.divisor == 1 && term.stride == 1 && term.count % 4 == 0;
    if (term.source != kK || (!is_unit && term.divisor % 4 != 0)) return false;
    units += is_unit ? 1 : 0;
  }
  return units == 1;
}

}  // namespace

GemmOperand::Part::Part(const Program& program, const Index& index, Axis axis, Axis other)
    : offset_(index.offset) {
  if (std::ranges::all_of(index.terms, [](const Term& term) { return term.source < kAxisCount; })) {
    for (const Term& term : index.terms) (term.source == axis ? of_axis_ : of_batch_).add(term);
    return;
  }
  Program position = program;
  position.result = position.add({.code = Code::Position, .dtype = DType::Int64, .index = index});
  program_.emplace(position, TileLayout{.major = other, .minor = axis});
}

void GemmOperand::Part::fill(int64_t batch, const Range& coords, int64_t* out,
                             const Bindings& bindings) const {
  if (program_) return program_->run({batch, {0, 1}, coords, out}, bindings);
  std::array<int64_t, 1 + kPadding> offset{offset_};
  if (batch > 0) of_batch_.fill(offset_, {batch, batch + 1}, offset.data());
  of_axis_.fill(offset[0], coords, out);
}

std::optional<int64_t> GemmOperand::Part::stride() const {
  return program_ ? std::nullopt : of_axis_.stride();
}

GemmOperand::GemmOperand(const Kernel& kernel, Axis outer) {
  const Program& program = outer == kRow ? kernel.left : kernel.right;
  const AxisSet both = axis_bit(outer) | axis_bit(kK);
  for (const Instruction& each : program.instructions) {
    if (each.code != Code::Load || (each.axes & both) != both) continue;
    const auto& terms = each.index.terms;
    along_k_ = std::none_of(terms.begin(), terms.end(), [&](const Term& term) {
      return term.source == outer && term.stride == 1;
    });
  }

  const Instruction& load = program[program.result];
  Index by_outer{load.index.offset};
  Index by_k;
  bool separates = load.code == Code::Load;
  for (const Term& term : load.index.terms) {
    const AxisSet axes = program[term.source].axes;
    separates = separates && (axes & both) != both;
    ((axes & axis_bit(kK)) != 0 ? by_k : by_outer).terms.push_back(term);
  }
  comes_in_fours_ = kernel.extents[kK] % 4 == 0 && (separates ? runs_in_fours(by_k) : along_k_);
  if (!separates) {
    elements_.emplace(program, along_k_ ? TileLayout{outer, kK} : TileLayout{kK, outer});
    return;
  }
  buffer_ = load.buffer;
  by_outer_ = Part(program, by_outer, outer, kK);
  by_k_ = Part(program, by_k, kK, outer);
  if (by_outer_.stride() == 1 && by_k_.stride() > 0) k_stride_ = by_k_.stride();
  // Windows that overlap come through memory slowly and in order, which processors foresee.
  const int64_t span = load.index.highest() - load.index.lowest() + 1;
  streams_ = span * 4 > kCachedBytes &&
             span >= kernel.extents[outer] * kernel.extents[kK] *
                         ((load.axes & axis_bit(kBatch)) != 0 ? kernel.extents[kBatch] : 1);
}

Block GemmOperand::block(const Piece& piece, const Bindings& bindings, Scratch& scratch) const {
  const auto& [batch, outer, ks] = piece;
  const Range& lines = along_k_ ? outer : ks;
  const Range& coords = along_k_ ? ks : outer;
  // An odd number of cache lines apart, so that a column spreads over all the cache's sets.
  const int64_t stride = (ceil_div(coords.size(), 16) | 1) * 16;
  const int64_t tables = round_up(outer.size() + ks.size() + kPadding, 8);
  auto* outer_table =
      scratch.reserve<int64_t>(tables + (elements_ ? lines.size() * stride / 2 : 0));
  int64_t* k_table = outer_table + outer.size();
  if (!elements_) {
    by_outer_.fill(batch, outer, outer_table, bindings);
    by_k_.fill(batch, ks, k_table, bindings);
    return {static_cast<const float*>(bindings.addresses[buffer_]), outer_table, k_table};
  }
  auto* values = reinterpret_cast<float*>(outer_table + tables);
  elements_->run({batch, lines, coords, values, stride}, bindings);
  for (int64_t i = 0; i < outer.size(); ++i) outer_table[i] = along_k_ ? i * stride : i;
  for (int64_t k = 0; k < ks.size(); ++k) k_table[k] = along_k_ ? k : k * stride;
  return {values, outer_table, k_table};
}

void GemmOperand::look_ahead(const Piece& piece, const Block& block, Lookahead& ahead) const {
  const std::span<const int64_t> outer(block.outer, piece.outer.size());
  const std::span<const int64_t> ks(block.k_offsets, piece.ks.size());
  const auto lines = along_k_ ? outer : ks;
  const auto coords = along_k_ ? ks : outer;
  const int64_t length = coords.back() - coords.front() + 1;
  if (length < 1 || length > 2 * std::ssize(coords)) return;
  const float* first = block.base + coords.front();
  if (lines.back() - lines.front() == (std::ssize(lines) - 1) * length)
    return ahead.add(first + lines.front(), std::ssize(lines) * length * 4);
  for (const int64_t line : lines) ahead.add(first + line, length * 4);
}

}  // namespace surefit::cpu
