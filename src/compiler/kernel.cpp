#include "compiler/kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/dtypes.h"

namespace surefit {
namespace {

using Code = Instruction::Code;

std::vector<int> sorted_set(std::vector<int> values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

std::string describe(const Instruction& instruction, const std::vector<std::string>& names) {
  std::vector<std::string> list;
  for (const int operand : instruction.operands) list.push_back(names[operand]);
  const std::string operands = fmt::format("{}", fmt::join(list, ", "));
  std::string index = to_string(instruction.index, names);
  switch (instruction.code) {
    case Code::Literal:
      return is_floating(instruction.dtype) ? fmt::format("{:g}", instruction.literal.real)
                                            : std::to_string(instruction.literal.integer);
    case Code::Load: return fmt::format("b{}[{}]", instruction.buffer, index);
    case Code::Scalar: return fmt::format("{}({})", to_string(instruction.op), operands);
    case Code::Reduce:
      return fmt::format("{} over columns of {}", to_string(instruction.op), operands);
    case Code::Gemm: return "the product";
    case Code::FirstGemm: return "the product in the first column";
    case Code::RandomBits: return fmt::format("random bits({})[{}]", operands, index);
    case Code::Permutation: return fmt::format("permutation({})[{}]", operands, index);
    case Code::Axis:
    case Code::Position: break;
  }
  return index;
}

std::string describe(const Program& program, std::string_view result_name) {
  std::vector<std::string> names{"batch", "row", "column", "k"};
  std::string text;
  for (int id = kAxisCount; id < program.size(); ++id) {
    names.push_back(fmt::format("r{}", id));
    text += fmt::format("      r{} = {}\n", id, describe(program[id], names));
  }
  for (const Store& store : program.stores) {
    text += fmt::format("      b{}[{}] <- {}\n", store.buffer, to_string(store.index, names),
                        names[store.value]);
  }
  if (program.result >= 0)
    text += fmt::format("      {} <- {}\n", result_name, names[program.result]);
  return text;
}

}  // namespace

std::vector<int> Instruction::uses() const {
  std::vector<int> all = operands;
  for (const Term& term : index.terms) all.push_back(term.source);
  return all;
}

bool Instruction::computes_the_same(const Instruction& other) const {
  return code == other.code && op == other.op && operands == other.operands &&
         buffer == other.buffer && dtype == other.dtype && index == other.index &&
         literal.integer == other.literal.integer &&
         std::bit_cast<std::uint64_t>(literal.real) ==
             std::bit_cast<std::uint64_t>(other.literal.real);
}

Program::Program() {
  instructions.reserve(kAxisCount);
  for (int axis = 0; axis < kAxisCount; ++axis) {
    instructions.push_back({.code = Code::Axis, .dtype = DType::Int64, .axes = axis_bit(axis)});
  }
}

int Program::add(Instruction instruction) {
  const auto follow = [&](int used) {
    instruction.axes |= instructions[used].axes;
    instruction.phase = std::max(instruction.phase, instructions[used].phase);
  };
  for (const int operand : instruction.operands) follow(operand);
  for (const Term& term : instruction.index.terms) follow(term.source);
  if (instruction.code == Code::Reduce) {
    instruction.axes = (instruction.axes & axis_bit(kBatch)) | axis_bit(kRow);
    ++instruction.phase;
  } else if (instruction.code == Code::Gemm) {
    instruction.axes = axis_bit(kBatch) | axis_bit(kRow) | axis_bit(kColumn);
  } else if (instruction.code == Code::FirstGemm) {
    instruction.axes = axis_bit(kBatch) | axis_bit(kRow);
  }
  instructions.push_back(std::move(instruction));
  return size() - 1;
}

std::vector<bool> Program::needed_for(const std::vector<int>& values) const {
  std::vector<bool> needed(instructions.size());
  for (const int value : values) needed[value] = true;
  for (int id = size() - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const int used : instructions[id].uses()) needed[used] = true;
  }
  return needed;
}

bool Program::needs_one_pass() const {
  const auto waits = [](const Instruction& each) {
    return each.phase > ((each.axes & axis_bit(kColumn)) != 0 ? 0 : 1);
  };
  return std::ranges::none_of(instructions, waits) &&
         std::ranges::all_of(stores, [&](const Store& store) {
           return store.per_row || instructions[store.value].phase == 0;
         });
}

GemmSize Kernel::gemm_size() const {
  GemmSize size{extents[kBatch], extents[kRow], extents[kColumn], extents[kK]};
  if (kind == Kind::Gemm && reduces) std::swap(size.rows, size.columns);
  size.is_half = left.result >= 0 && is_half(left[left.result].dtype);
  size.widens = size.is_half && std::ranges::any_of(body.instructions, [](const Instruction& each) {
                  return each.code == Code::Gemm && each.dtype == DType::Float32;
                });
  size.is_tiled = is_tiled;
  return size;
}

std::vector<int> Kernel::reads() const {
  std::vector<int> buffers;
  visit_reads(*this, [&](int buffer) { buffers.push_back(buffer); });
  return sorted_set(std::move(buffers));
}

std::vector<int> Kernel::writes() const {
  std::vector<int> buffers;
  visit_writes(*this, [&](int buffer) { buffers.push_back(buffer); });
  return sorted_set(std::move(buffers));
}

std::optional<StridedMatrix> as_strided_matrix(const Kernel& kernel, const Program& operand,
                                               Axis first, Axis second) {
  const Instruction& load = operand[operand.result];
  if (load.code != Code::Load || load.index.offset != 0) return std::nullopt;
  std::array<std::int64_t, kAxisCount> strides{};
  for (const Term& term : load.index.terms) {
    if (term.source >= kAxisCount || !term.is_linear() || term.stride < 0) return std::nullopt;
    strides[term.source] = term.stride;
  }
  for (const auto& [outer, inner] : {std::pair{first, second}, std::pair{second, first}}) {
    const std::int64_t width = kernel.extents[inner];
    const std::int64_t leading = kernel.extents[outer] == 1 ? width : strides[outer];
    if ((width == 1 || strides[inner] == 1) && leading >= width) {
      return StridedMatrix{load.buffer, strides[kBatch], leading, outer == second};
    }
  }
  return std::nullopt;
}

std::string to_string(const Kernel& kernel) {
  const auto& [batch, rows, columns, k_size] = kernel.extents;
  if (kernel.kind == Kernel::Kind::Native) {
    return fmt::format("    b{} <- {}(b{})\n", fmt::join(kernel.outputs, ", b"), kernel.op->name,
                       fmt::join(kernel.inputs, ", b"));
  }
  if (kernel.kind == Kernel::Kind::Loop) {
    return fmt::format("    {} over {} x {}\n{}", kernel.reduces ? "reduction" : "loop", rows,
                       columns, describe(kernel.body, ""));
  }
  return fmt::format("    {}product of {} x ({} x {}) by ({} x {})\n{}{}{}",
                     kernel.kind == Kernel::Kind::LibraryGemm ? "library " : "", batch, rows,
                     k_size, k_size, columns, describe(kernel.left, "left"),
                     describe(kernel.right, "right"), describe(kernel.body, ""));
}

}  // namespace surefit
