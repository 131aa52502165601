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

GemmOperand::GemmOperand(const Kernel& kernel, Axis outer, const std::vector<Slot>& slots) {
  const Program& program = outer == kRow ? kernel.left : kernel.right;
  const AxisSet both = axis_bit(outer) | axis_bit(kK);
  const auto is_separable = [&](const Instruction& each) {
    return each.code == Code::Load && std::ranges::none_of(each.index.terms, [&](const Term& term) {
             return (program[term.source].axes & both) == both;
           });
  };
  const bool is_in_place = is_separable(program[program.result]);
  const Instruction* load = is_in_place ? &program[program.result] : nullptr;
  for (const Instruction& each : program.instructions) {
    if (each.code != Code::Load || (each.axes & both) != both) continue;
    along_k_ = std::ranges::none_of(each.index.terms, [&](const Term& term) {
      return term.source == outer && term.stride == 1;
    });
    if (load == nullptr && is_separable(each)) load = &each;
  }
  comes_in_fours_ = kernel.extents[kK] % 4 == 0 && along_k_;
  if (!is_in_place) {
    const auto [major, minor] = along_k_ ? std::pair{outer, kK} : std::pair{kK, outer};
    const int64_t lines = kernel.extents[kBatch] * kernel.extents[major];
    elements_.emplace(program, TileLayout{major, minor, lines, kernel.extents[minor]});
  }
  if (load == nullptr) return;

  Index by_outer{load->index.offset};
  Index by_k;
  for (const Term& term : load->index.terms)
    ((program[term.source].axes & axis_bit(kK)) != 0 ? by_k : by_outer).terms.push_back(term);
  buffer_ = load->buffer;
  element_bytes_ = static_cast<int64_t>(size_of(load->dtype));
  by_outer_ = Part(program, by_outer, outer, kK);
  by_k_ = Part(program, by_k, kK, outer);
  // Windows that overlap come through memory slowly and in order, which processors foresee.
  const int64_t span = load->index.highest() - load->index.lowest() + 1;
  is_large_ = span * element_bytes_ > kCachedBytes &&
              span >= kernel.extents[outer] * kernel.extents[kK] *
                          ((load->axes & axis_bit(kBatch)) != 0 ? kernel.extents[kBatch] : 1);
  is_local_ = slots[buffer_].role == Slot::Role::Local;
  if (!is_in_place) return;
  comes_in_fours_ = kernel.extents[kK] % 4 == 0 && runs_in_fours(by_k);
  if (by_outer_.stride() == 1 && by_k_.stride() > 0) k_stride_ = by_k_.stride();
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

void GemmOperand::look_ahead(const Piece& piece, const Bindings& bindings, Lookahead& ahead,
                             int64_t part, int64_t parts) const {
  const Range& coords = along_k_ ? piece.ks : piece.outer;
  const Range lines = share_of(along_k_ ? piece.outer : piece.ks, parts, part);
  if (lines.size() == 0) return;
  thread_local Scratch scratch;
  auto* starts = scratch.reserve<int64_t>(lines.size() + 1 + kPadding);
  const auto offset_of = [&](int64_t coord) {
    (along_k_ ? by_k_ : by_outer_).fill(piece.batch, {coord, coord + 1}, starts, bindings);
    return *starts;
  };
  const int64_t first = offset_of(coords.begin);
  const int64_t length = offset_of(coords.end - 1) - first + 1;
  if (length < 1 || length > 2 * coords.size()) return;
  (along_k_ ? by_outer_ : by_k_).fill(piece.batch, lines, starts, bindings);
  const int64_t together =
      starts[lines.size() - 1] - starts[0] == (lines.size() - 1) * length ? lines.size() : 1;
  const auto* buffer = static_cast<const std::byte*>(bindings.addresses[buffer_]);
  for (int64_t line = 0; line < lines.size(); line += together)
    ahead.add(buffer + (first + starts[line]) * element_bytes_, together * length * element_bytes_);
}

}  // namespace surefit::cpu
