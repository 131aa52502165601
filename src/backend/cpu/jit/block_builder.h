#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "backend/cpu/jit/vector_program.h"
#include "ir/scalar_op.h"

namespace surefit::cpu::jit {

/// Whether `BlockBuilder::apply` takes `op` on operands of dtype `from`, giving `to`.
bool has_instructions(ScalarOp op, DType from, DType to);
/// Whether a stream can be of this dtype.
bool can_stream(DType dtype);

/// Appends to a block. Each scalar operation gives the bits that the interpreter's gives.
class BlockBuilder {
 public:
  BlockBuilder(VectorProgram& program, Block& block) : program_(program), block_(block) {}

  int add(const Node& node);
  int literal(const Literal& value, DType dtype);
  int load(int stream);
  void store(int stream, int value);
  int apply(ScalarOp op, DType from, DType to, const std::array<int, 3>& in);
  /// `op` of all the lanes of `value`, in every lane.
  int fold_lanes(ScalarOp op, DType dtype, int value);

 private:
  struct Test {
    x86::Opcode opcode;
    int predicate = -1;
  };

  int constant(std::uint32_t bits);
  bool is_constant(int value, std::uint32_t bits) const;
  int binary(x86::Opcode opcode, int a, int b, int immediate = -1);
  int unary(x86::Opcode opcode, int a, int immediate = -1);
  int shifted(int value, int bits_to_the_left);
  int choose(const Test& test, int a, int b, int chosen, int other);
  int select(int condition, int chosen, int other);
  int compare(ScalarOp op, bool is_float, int a, int b);
  int extreme(bool is_maximum, int a, int b);
  int cast(DType from, DType to, int value);
  int rounded_to_bfloat16(int value);

  VectorProgram& program_;
  Block& block_;
  std::map<std::uint32_t, int> constants_;
  std::set<int> numbers_;    // The literals that are not NaN.
  std::set<int> bfloat16s_;  // The values that are known to need no rounding to be that.
};

}  // namespace surefit::cpu::jit
