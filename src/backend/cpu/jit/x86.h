#pragma once

// The few forms of x86-64 instructions that compiled loops are made of.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace surefit::cpu::x86 {

/// The general registers, by their numbers in an instruction.
enum Gpr : int {
  kRax,
  kRcx,
  kRdx,
  kRbx,
  kRsp,
  kRbp,
  kRsi,
  kRdi,
  kR8,
  kR9,
  kR10,
  kR11,
  kR12,
  kR13,
  kR14,
  kR15
};

/// A register, or else the memory at `base + index * scale + displacement`.
struct Operand {
  int reg = -1;
  int base = -1;
  int displacement = 0;
  int index = -1;
  int scale = 1;
};

/// Of a vector instruction, which has the same one in its VEX and EVEX forms.
struct Opcode {
  // By the bytes that they stand for.
  enum Prefix : std::uint8_t { kNone, kP66, kPF3 };
  enum Map : std::uint8_t { kM0F = 1, kM0F38, kM0F3A };
  Prefix prefix = kNone;
  Map map = kM0F;
  std::uint8_t code = 0;
};

struct VectorForm {
  int bytes;           ///< 16 or 32 for VEX, and 64 for EVEX.
  int immediate = -1;  ///< If it has one.
  int mask = 0;        ///< EVEX only: the mask register, if not 0.
  bool zeroes = false;
};

/// On 64 bits, from the operand to the register, but for the stores.
enum class Integer : std::uint16_t {
  Add = 0x03,
  Compare = 0x3B,
  StoreByte = 0x88,
  LoadByte = 0x8A,
  Move = 0x8B,
  Address = 0x8D,
  MoveIfGreater = 0x0F4F,
  Multiply = 0x0FAF,
};

/// For signed numbers.
enum class Condition : std::uint8_t { Less = 0xC, NotLess = 0xD, Greater = 0xF };

/// Vector registers are numbered below 16.
class Assembler {
 public:
  /// `source` is the second of three operands, and 0 for an instruction that has two.
  void vector(Opcode opcode, int reg, int source, const Operand& operand, const VectorForm& form);
  void integer(Integer op, int reg, const Operand& operand);
  /// It sets the flags.
  void add(int reg, std::int8_t amount);
  void clear(int reg);
  void prefetch(const Operand& address, bool to_write);
  void push(int reg);
  void pop(int reg);
  /// Clears the upper halves of the vectors, without which other code would be slow, and returns.
  void leave();

  std::size_t here() const { return code_.size(); }
  void jump_back(Condition condition, std::size_t target);
  /// Returns what `land` takes, which is called where the jump ends.
  std::size_t jump_ahead(Condition condition);
  void land(std::size_t jump);

  const std::vector<std::uint8_t>& code() const { return code_; }

 private:
  void put(int byte) { code_.push_back(static_cast<std::uint8_t>(byte)); }
  void put_word(std::int64_t word);
  void put_operands(int reg, const Operand& operand);

  std::vector<std::uint8_t> code_;
};

}  // namespace surefit::cpu::x86
