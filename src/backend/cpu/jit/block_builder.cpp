#include "backend/cpu/jit/block_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/dtypes.h"

namespace surefit::cpu::jit {
namespace {

using x86::Opcode;
using enum Opcode::Prefix;
using enum Opcode::Map;
using enum ScalarOp;
using Kind = Node::Kind;

constexpr Opcode kAnd{kP66, kM0F, 0xDB}, kXor{kP66, kM0F, 0xEF}, kAddInts{kP66, kM0F, 0xFE};
constexpr Opcode kSubtractInts{kP66, kM0F, 0xFA}, kShift{kP66, kM0F, 0x72};
constexpr Opcode kCompare{kNone, kM0F, 0xC2}, kEqualInts{kP66, kM0F, 0x76};
constexpr Opcode kGreaterInts{kP66, kM0F, 0x66}, kToFloat{kNone, kM0F, 0x5B};
constexpr Opcode kRound{kP66, kM0F3A, 0x08}, kSwapLanes{kP66, kM0F3A, 0x04};
constexpr Opcode kSwapHalves{kP66, kM0F3A, 0x06}, kSwapQuarters{kP66, kM0F3A, 0x23};
enum Predicate : int { kEqual, kLess, kLessEqual, kUnordered, kNotEqual };

/// An operation that is one instruction.
struct Single {
  ScalarOp op;
  bool is_float;
  Opcode opcode;
  int immediate = -1;
};
constexpr auto kSingles = std::to_array<Single>({
    {Add, true, {kNone, kM0F, 0x58}},
    {Subtract, true, {kNone, kM0F, 0x5C}},
    {Multiply, true, {kNone, kM0F, 0x59}},
    {Divide, true, {kNone, kM0F, 0x5E}},
    {Sqrt, true, {kNone, kM0F, 0x51}},
    {Round, true, kRound, 8},
    {Floor, true, kRound, 9},
    {Ceil, true, kRound, 10},
    {Add, false, kAddInts},
    {Subtract, false, kSubtractInts},
    {Multiply, false, {kP66, kM0F38, 0x40}},
    {Maximum, false, {kP66, kM0F38, 0x3D}},
    {Minimum, false, {kP66, kM0F38, 0x39}},
    {Abs, false, {kP66, kM0F38, 0x1E}},
    {And, false, kAnd},
    {Or, false, {kP66, kM0F, 0xEB}},
    {ShiftRight, false, {kP66, kM0F38, 0x45}},
});

const Single* find_single(ScalarOp op, bool is_float) {
  const auto* found = std::ranges::find_if(
      kSingles, [&](const Single& each) { return each.op == op && each.is_float == is_float; });
  return found == kSingles.end() ? nullptr : found;
}

bool is_comparison(ScalarOp op) {
  return op == Equal || op == NotEqual || op == Less || op == LessEqual;
}

}  // namespace

bool has_instructions(ScalarOp op, DType from, DType to) {
  if (size_of(held_as(from)) != 4) return false;
  if (op != Cast) {
    return find_single(op, is_floating(from)) != nullptr || is_comparison(op) || op == Select ||
           op == Negate || op == Abs || op == Maximum || op == Minimum;
  }
  if (to == DType::Float32 || to == DType::Bool) return true;
  if (is_half(to)) return is_floating(from) || from == DType::Bool;
  return !is_floating(from) && (to == DType::Int32 || to == DType::UInt8);
}

bool can_stream(DType dtype) {
  return is_half(dtype) || dtype == DType::Float32 || dtype == DType::Int32 ||
         dtype == DType::Bool || dtype == DType::UInt8;
}

int BlockBuilder::add(const Node& node) {
  block_.push_back(node);
  return static_cast<int>(block_.size()) - 1;
}

int BlockBuilder::constant(std::uint32_t bits) {
  const auto [entry, is_new] = constants_.try_emplace(bits);
  if (is_new) {
    entry->second = add({.kind = Kind::Word, .number = static_cast<int>(program_.words.size())});
    program_.words.push_back(bits);
    if ((bits & 0xFFFF) == 0) bfloat16s_.insert(entry->second);
  }
  return entry->second;
}

bool BlockBuilder::is_constant(int value, std::uint32_t bits) const {
  const auto entry = constants_.find(bits);
  return entry != constants_.end() && entry->second == value;
}

int BlockBuilder::literal(const Literal& value, DType dtype) {
  if (!is_floating(dtype)) return constant(static_cast<std::uint32_t>(value.integer));
  const int id = constant(std::bit_cast<std::uint32_t>(static_cast<float>(value.real)));
  if (!std::isnan(value.real)) numbers_.insert(id);
  return id;
}

int BlockBuilder::binary(Opcode opcode, int a, int b, int immediate) {
  return add({Kind::Binary, {a, b, -1, -1}, opcode, immediate});
}

int BlockBuilder::unary(Opcode opcode, int a, int immediate) {
  return add({Kind::Unary, {a, -1, -1, -1}, opcode, immediate});
}

int BlockBuilder::shifted(int value, int bits_to_the_left) {
  return add({Kind::Shift,
              {value, -1, -1, -1},
              kShift,
              std::abs(bits_to_the_left),
              bits_to_the_left > 0 ? 6 : 2});
}

int BlockBuilder::load(int stream) {
  const int value = add({.kind = Kind::Load, .number = stream});
  if (program_.streams[stream].dtype != DType::BFloat16) return value;
  return *bfloat16s_.insert(shifted(value, 16)).first;
}

void BlockBuilder::store(int stream, int value) {
  if (program_.streams[stream].dtype == DType::BFloat16)
    value = shifted(rounded_to_bfloat16(value), -16);
  add({.kind = Kind::Store, .in = {value, -1, -1, -1}, .number = stream});
}

int BlockBuilder::choose(const Test& test, int a, int b, int chosen, int other) {
  const int id = add({Kind::Choose, {a, b, chosen, other}, test.opcode, test.predicate});
  if (bfloat16s_.contains(chosen) && bfloat16s_.contains(other)) bfloat16s_.insert(id);
  return id;
}

/// A condition that is a comparison is made again, which is quicker than keeping it as 0 or 1.
int BlockBuilder::select(int condition, int chosen, int other) {
  const Node test = block_[condition];
  for (const bool is_reversed : {false, true}) {
    if (test.kind == Kind::Choose && is_constant(test.in[is_reversed ? 3 : 2], 1) &&
        is_constant(test.in[is_reversed ? 2 : 3], 0)) {
      if (is_reversed) std::swap(chosen, other);
      return choose({test.opcode, test.immediate}, test.in[0], test.in[1], chosen, other);
    }
  }
  std::swap(chosen, other);
  return choose({kEqualInts}, condition, constant(0), chosen, other);
}

int BlockBuilder::compare(ScalarOp op, bool is_float, int a, int b) {
  const int yes = constant(1), no = constant(0);
  if (is_float) {
    const int predicate = op == Equal      ? kEqual
                          : op == NotEqual ? kNotEqual
                          : op == Less     ? kLess
                                           : kLessEqual;
    return choose({kCompare, predicate}, a, b, yes, no);
  }
  if (op == Less) std::swap(a, b);
  const Test test{op == Less || op == LessEqual ? kGreaterInts : kEqualInts};
  return op == Less || op == Equal ? choose(test, a, b, yes, no) : choose(test, a, b, no, yes);
}

/// It is NaN if either is, and `b` at a tie.
int BlockBuilder::extreme(bool is_maximum, int a, int b) {
  const auto [low, high] = is_maximum ? std::pair{b, a} : std::pair{a, b};
  if (numbers_.contains(b)) return choose({kCompare, kLessEqual}, high, low, b, a);
  return choose({kCompare, kUnordered}, a, a, a, choose({kCompare, kLess}, low, high, a, b));
}

int BlockBuilder::rounded_to_bfloat16(int value) {
  if (bfloat16s_.contains(value)) return value;
  const int odd = binary(kAnd, shifted(value, -16), constant(1));
  const int sum = binary(kAddInts, binary(kAddInts, value, constant(0x7FFF)), odd);
  const int rounded = binary(kAnd, sum, constant(0xFFFF0000));
  bfloat16s_.insert(rounded);
  return choose({kCompare, kUnordered}, value, value, constant(0x7FC00000), rounded);
}

int BlockBuilder::cast(DType from, DType to, int value) {
  if (to == DType::Bool) return compare(NotEqual, is_floating(from), value, constant(0));
  if (to == DType::UInt8) return binary(kAnd, value, constant(0xFF));
  if (is_floating(to) && !is_floating(from)) return unary(kToFloat, value);
  if (to == DType::Float16) return add({Kind::RoundToHalf, {value, -1, -1, -1}});
  return to == DType::BFloat16 ? rounded_to_bfloat16(value) : value;
}

int BlockBuilder::apply(ScalarOp op, DType from, DType to, const std::array<int, 3>& in) {
  const auto [a, b, c] = in;
  const bool is_float = is_floating(from);
  if (const Single* single = find_single(op, is_float))
    return b < 0 ? unary(single->opcode, a, single->immediate) : binary(single->opcode, a, b);
  switch (op) {
    case Select: return select(a, b, c);
    case Cast: return cast(from, to, a);
    case Maximum:
    case Minimum: return extreme(op == Maximum, a, b);
    case Abs: return binary(kAnd, a, constant(0x7FFFFFFF));
    case Negate:
      return is_float ? binary(kXor, a, constant(0x80000000))
                      : binary(kSubtractInts, constant(0), a);
    default: return compare(op, is_float, a, b);
  }
}

int BlockBuilder::fold_lanes(ScalarOp op, DType dtype, int value) {
  const auto take_in = [&](int other) { value = apply(op, dtype, dtype, {value, other, -1}); };
  // These orders swap the pairs among four things, and the two of each pair.
  constexpr std::array kOrders{0x4E, 0xB1};
  if (program_.lanes == 16) {
    for (const int order : kOrders) take_in(binary(kSwapQuarters, value, value, order));
  } else {
    take_in(binary(kSwapHalves, value, value, 1));
  }
  for (const int order : kOrders) take_in(unary(kSwapLanes, value, order));
  return value;
}

}  // namespace surefit::cpu::jit
