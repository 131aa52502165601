#include "backend/cpu/jit/x86.h"

#include <bit>
#include <cstring>

namespace surefit::cpu::x86 {
namespace {

/// The fourth bits of the three registers' numbers, which a prefix holds.
int high_bits(int reg, const Operand& operand) {
  const int last = operand.reg >= 0 ? operand.reg : operand.base;
  return (reg >= 8 ? 4 : 0) | (operand.index >= 8 ? 2 : 0) | (last >= 8 ? 1 : 0);
}

}  // namespace

void Assembler::put_word(std::int64_t word) {
  for (int shift = 0; shift < 32; shift += 8) put(static_cast<int>(word >> shift));
}

void Assembler::put_operands(int reg, const Operand& operand) {
  const int field = reg % 8 << 3;
  if (operand.reg >= 0) return put(0xC0 | field | operand.reg % 8);
  // EVEX scales a displacement of one byte, so that is used only for the 0 which two bases need.
  const int mode = operand.displacement != 0 ? 0x80 : operand.base % 8 == kRbp ? 0x40 : 0;
  if (operand.index >= 0 || operand.base % 8 == kRsp) {
    const int index = operand.index >= 0 ? operand.index % 8 : kRsp;
    put(mode | field | kRsp);
    put(std::countr_zero(static_cast<unsigned>(operand.scale)) << 6 | index << 3 |
        operand.base % 8);
  } else {
    put(mode | field | operand.base % 8);
  }
  if (mode == 0x80) put_word(operand.displacement);
  if (mode == 0x40) put(0);
}

void Assembler::vector(Opcode opcode, int reg, int source, const Operand& operand,
                       const VectorForm& form) {
  const int first = (7 - high_bits(reg, operand)) << 5 | opcode.map;
  const int second = (15 - source) << 3 | (form.bytes > 16 ? 4 : 0) | opcode.prefix;
  if (form.bytes == 64) {
    for (const int byte : {0x62, first | 0x10, second, (form.zeroes ? 0xC8 : 0x48) | form.mask})
      put(byte);
  } else {
    for (const int byte : {0xC4, first, second}) put(byte);
  }
  put(opcode.code);
  put_operands(reg, operand);
  if (form.immediate >= 0) put(form.immediate);
}

void Assembler::integer(Integer op, int reg, const Operand& operand) {
  const auto code = static_cast<int>(op);
  put(0x48 | high_bits(reg, operand));
  if (code > 0xFF) put(code >> 8);
  put(code);
  put_operands(reg, operand);
}

void Assembler::add(int reg, std::int8_t amount) {
  for (const int byte : {0x48 | reg / 8, 0x83, 0xC0 | reg % 8, int{amount}}) put(byte);
}

void Assembler::clear(int reg) {
  for (const int byte : {0x40 | high_bits(reg, {reg}), 0x33}) put(byte);
  put_operands(reg, {reg});
}

void Assembler::prefetch(const Operand& address, bool to_write) {
  for (const int byte : {0x40 | high_bits(0, address), 0x0F, to_write ? 0x0D : 0x18}) put(byte);
  put_operands(1, address);
}

void Assembler::push(int reg) {
  for (const int byte : {0x40 | reg / 8, 0x50 | reg % 8}) put(byte);
}

void Assembler::pop(int reg) {
  for (const int byte : {0x40 | reg / 8, 0x58 | reg % 8}) put(byte);
}

void Assembler::leave() {
  for (const int byte : {0xC5, 0xF8, 0x77, 0xC3}) put(byte);
}

void Assembler::jump_back(Condition condition, std::size_t target) {
  const std::size_t jump = jump_ahead(condition);
  code_.resize(jump - 4);
  put_word(-static_cast<std::int64_t>(jump - target));
}

std::size_t Assembler::jump_ahead(Condition condition) {
  put(0x0F);
  put(0x80 | static_cast<int>(condition));
  put_word(0);
  return here();
}

void Assembler::land(std::size_t jump) {
  const auto distance = static_cast<std::int32_t>(here() - jump);
  std::memcpy(&code_[jump - sizeof distance], &distance, sizeof distance);
}

}  // namespace surefit::cpu::x86
