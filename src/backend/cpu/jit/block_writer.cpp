#include "backend/cpu/jit/block_writer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/shape.h"

namespace surefit::cpu::jit {
namespace {

using x86::Integer;
using x86::Opcode;
using x86::Operand;
using enum Opcode::Prefix;
using enum Opcode::Map;
using Kind = Node::Kind;

constexpr Opcode kLoad{kNone, kM0F, 0x10}, kStore{kNone, kM0F, 0x11};
constexpr Opcode kBroadcast{kP66, kM0F38, 0x18}, kStoreFirst{kPF3, kM0F, 0x11};
constexpr Opcode kWidenBytes{kP66, kM0F38, 0x31}, kWidenWords{kP66, kM0F38, 0x33};
constexpr Opcode kFromHalves{kP66, kM0F38, 0x13}, kToHalves{kP66, kM0F3A, 0x1D};
// AVX2 only.
constexpr Opcode kMaskedLoad{kP66, kM0F38, 0x2C}, kMaskedStore{kP66, kM0F38, 0x2E};
constexpr Opcode kBlendByVector{kP66, kM0F3A, 0x4A}, kUpperHalf{kP66, kM0F3A, 0x39};
constexpr Opcode kPackWords{kP66, kM0F38, 0x2B}, kPackBytes{kP66, kM0F, 0x67};
constexpr Opcode kStoreEight{kP66, kM0F, 0xD6};
// AVX-512 only.
constexpr Opcode kBlendByMask{kP66, kM0F38, 0x65}, kLoadMask{kNone, kM0F, 0x90};
constexpr Opcode kNarrowToBytes{kPF3, kM0F38, 0x31}, kNarrowToWords{kPF3, kM0F38, 0x33};

// With AVX-512, these are the numbers of mask registers instead.
constexpr int kTailVector = 14, kSpareVector = 15;
constexpr int kTailBits = 1, kSpareBits = 2;
constexpr int kWordsInAVector = 8;

class BlockWriter {
 public:
  BlockWriter(x86::Assembler& out, const VectorProgram& program, const LoopRegisters& registers,
              const Block& block, bool is_tail)
      : out_(out),
        program_(program),
        registers_(registers),
        block_(block),
        is_tail_(is_tail),
        is_wide_(program.lanes == 16),
        bytes_(4 * program.lanes),
        staging_(static_cast<int>(round_up(std::ssize(program.words), kWordsInAVector))),
        words_(staging_ + kWordsInAVector),
        values_(block.size()),
        owners_(kTailVector - program.accumulators, -1) {}

  std::int64_t write() {
    const auto count = static_cast<int>(block_.size());
    for (int id = count - 1; id >= 0; --id) {
      if (!is_needed(id)) continue;
      for (const int operand : block_[id].in) {
        if (operand >= 0) values_[operand].uses.push_back(id);
      }
    }
    for (int id = 0; id < count; ++id) {
      if (is_needed(id) && !can_fetch_again(id) && block_[id].kind != Kind::Held) write_node(id);
    }
    return words_;
  }

 private:
  struct Value {
    std::vector<int> uses;  ///< Those to come, with the next one last.
    int reg = -1;
    int word = -1;  ///< Where it is saved.
  };

  bool is_needed(int id) const { return block_[id].is_effect() || !values_[id].uses.empty(); }

  /// Such a value is loaded when it is needed, and never saved.
  bool can_fetch_again(int id) const {
    const Node& node = block_[id];
    return node.kind == Kind::Word ||
           (node.kind == Kind::Load && program_.streams[node.number].kind != Stream::Kind::Full);
  }

  static int accumulator(const Node& node) { return kTailVector - 1 - node.number; }

  /// A free register, or else that of the value which is needed last.
  int take_register(int id) {
    const auto next_use = [&](int owner) {
      return owner < 0 ? std::numeric_limits<int>::max() : values_[owner].uses.back();
    };
    int& owner = *std::ranges::max_element(owners_, {}, next_use);
    const auto reg = static_cast<int>(&owner - owners_.data());
    if (owner >= 0) {
      Value& value = values_[owner];
      if (value.word < 0 && !can_fetch_again(owner)) {
        value.word = std::exchange(words_, words_ + kWordsInAVector);
        out_.vector(kStore, reg, 0, LoopRegisters::word(value.word), {bytes_});
      }
      value.reg = -1;
    }
    owner = id;
    return values_[id].reg = reg;
  }

  int fetch(int id) {
    const Node& node = block_[id];
    if (node.kind == Kind::Held) return accumulator(node);
    if (values_[id].reg >= 0) return values_[id].reg;
    const int reg = take_register(id);
    if (values_[id].word >= 0) {
      out_.vector(kLoad, reg, 0, LoopRegisters::word(values_[id].word), {bytes_});
    } else if (node.kind == Kind::Word) {
      out_.vector(kBroadcast, reg, 0, LoopRegisters::word(node.number), {bytes_});
    } else {
      load(reg, node.number);
    }
    return reg;
  }

  void write_node(int id) {
    const Node& node = block_[id];
    std::array<int, 4> in{};
    for (std::size_t i = 0; i < in.size() && node.in[i] >= 0; ++i) in[i] = fetch(node.in[i]);
    for (const int operand : node.in) {
      if (operand < 0) continue;
      Value& value = values_[operand];
      value.uses.pop_back();
      if (value.uses.empty() && value.reg >= 0) owners_[value.reg] = -1;
    }
    // The result may take an operand's register, since it is written last.
    const int reg = node.is_effect() ? -1 : take_register(id);
    const x86::VectorForm form{bytes_, node.immediate};
    switch (node.kind) {
      case Kind::Load: return load(reg, node.number);
      case Kind::Store: return store(in[0], node.number);
      case Kind::Unary: return out_.vector(node.opcode, reg, 0, {in[0]}, form);
      case Kind::Binary: return out_.vector(node.opcode, reg, in[0], {in[1]}, form);
      case Kind::Shift: return out_.vector(node.opcode, node.number, reg, {in[0]}, form);
      case Kind::Choose:
        out_.vector(node.opcode, is_wide_ ? kSpareBits : kSpareVector, in[0], {in[1]}, form);
        return blend(reg, is_wide_ ? kSpareBits : kSpareVector, in[2], in[3]);
      case Kind::RoundToHalf:
        out_.vector(kToHalves, in[0], 0, {reg}, {bytes_, 0});
        return out_.vector(kFromHalves, reg, 0, {reg}, form);
      case Kind::Inside:
        if (is_tail_) return blend(reg, is_wide_ ? kTailBits : kTailVector, in[0], in[1]);
        return out_.vector(kLoad, reg, 0, {in[0]}, form);
      case Kind::Hold: return out_.vector(kLoad, accumulator(node), 0, {in[0]}, form);
      case Kind::Word:
      case Kind::Held: return;
    }
  }

  void blend(int reg, int mask, int chosen, int other) {
    if (is_wide_) return out_.vector(kBlendByMask, reg, other, {chosen}, {bytes_, -1, mask});
    out_.vector(kBlendByVector, reg, other, {chosen}, {bytes_, mask << 4});
  }

  Operand address_of(int number) {
    const Stream& stream = program_.streams[number];
    int base = registers_.bases[number];
    if (base < 0) {
      base = LoopRegisters::kSpare;
      out_.integer(Integer::Move, base, LoopRegisters::word(stream.word));
    }
    const int index = stream.kind == Stream::Kind::Full      ? registers_.positions[stream.walk]
                      : stream.kind == Stream::Kind::PerLine ? LoopRegisters::kLine
                                                             : LoopRegisters::kCoord;
    return {.base = base, .index = index, .scale = static_cast<int>(size_of(stream.dtype))};
  }

  /// AVX2 has no masks for elements of under 32 bits, so a line's last ones go byte by byte
  /// between `address` and the staging words.
  void stage(const Operand& address, bool storing) {
    constexpr int kCount = x86::kRcx, kByte = x86::kRdx;
    out_.integer(Integer::Address, LoopRegisters::kSpare, address);
    out_.push(kCount);
    out_.push(kByte);
    out_.integer(Integer::Move, kCount, LoopRegisters::word(kTailWidth));
    if (address.scale == 2) out_.integer(Integer::Add, kCount, {kCount});
    const Operand outer{-1, LoopRegisters::kSpare, -1, kCount};
    const Operand inner{-1, LoopRegisters::kWords, 8 * staging_ - 1, kCount};
    const std::size_t again = out_.here();
    out_.integer(Integer::LoadByte, kByte, storing ? inner : outer);
    out_.integer(Integer::StoreByte, kByte, storing ? outer : inner);
    out_.add(kCount, -1);
    out_.jump_back(x86::Condition::Greater, again);
    out_.pop(kByte);
    out_.pop(kCount);
  }

  void load(int reg, int number) {
    const Stream& stream = program_.streams[number];
    const Operand address = address_of(number);
    if (stream.kind == Stream::Kind::PerLine)
      return out_.vector(kBroadcast, reg, 0, address, {bytes_});
    const Opcode opcode = stream.dtype == DType::Float16 ? kFromHalves
                          : address.scale == 2           ? kWidenWords
                          : address.scale == 1           ? kWidenBytes
                                                         : kLoad;
    if (!is_tail_) return out_.vector(opcode, reg, 0, address, {bytes_});
    if (is_wide_) return out_.vector(opcode, reg, 0, address, {bytes_, -1, kTailBits, true});
    if (address.scale == 4) return out_.vector(kMaskedLoad, reg, kTailVector, address, {bytes_});
    stage(address, false);
    out_.vector(opcode, reg, 0, LoopRegisters::word(staging_), {bytes_});
  }

  void store(int reg, int number) {
    const Stream& stream = program_.streams[number];
    const Operand address = address_of(number);
    const bool is_half = stream.dtype == DType::Float16;
    if (stream.kind == Stream::Kind::PerLine)
      return out_.vector(kStoreFirst, reg, 0, address, {16});
    if (is_wide_) {
      const Opcode opcode = is_half              ? kToHalves
                            : address.scale == 2 ? kNarrowToWords
                            : address.scale == 1 ? kNarrowToBytes
                                                 : kStore;
      return out_.vector(opcode, reg, 0, address,
                         {bytes_, is_half ? 0 : -1, is_tail_ ? kTailBits : 0});
    }
    if (address.scale == 4) {
      return out_.vector(is_tail_ ? kMaskedStore : kStore, reg, is_tail_ ? kTailVector : 0, address,
                         {bytes_});
    }
    if (is_half) {
      out_.vector(kToHalves, reg, 0, {kSpareVector}, {bytes_, 0});
    } else {
      out_.vector(kUpperHalf, reg, 0, {kSpareVector}, {bytes_, 1});
      out_.vector(kPackWords, kSpareVector, reg, {kSpareVector}, {16});
    }
    if (address.scale == 1)
      out_.vector(kPackBytes, kSpareVector, kSpareVector, {kSpareVector}, {16});
    out_.vector(address.scale == 1 ? kStoreEight : kStore, kSpareVector, 0,
                is_tail_ ? LoopRegisters::word(staging_) : address, {16});
    if (is_tail_) stage(address, true);
  }

  x86::Assembler& out_;
  const VectorProgram& program_;
  const LoopRegisters& registers_;
  const Block& block_;
  bool is_tail_, is_wide_;
  int bytes_;
  int staging_, words_;
  std::vector<Value> values_;  // By node.
  std::vector<int> owners_;    // By register.
};

}  // namespace

void write_tail_mask(x86::Assembler& out, int lanes) {
  if (lanes == 16) return out.vector(kLoadMask, kTailBits, 0, LoopRegisters::word(kTailMask), {16});
  out.integer(Integer::Move, LoopRegisters::kSpare, LoopRegisters::word(kTailMask));
  out.vector(kLoad, kTailVector, 0, {.base = LoopRegisters::kSpare}, {32});
}

std::int64_t write_block(x86::Assembler& out, const VectorProgram& program,
                         const LoopRegisters& registers, const Block& block, bool is_tail) {
  return BlockWriter(out, program, registers, block, is_tail).write();
}

}  // namespace surefit::cpu::jit
