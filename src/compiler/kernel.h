#pragma once

// What the compiler hands to a back end. A kernel is a scalar program over up to four axes; the
// CPU interprets it tile by tile and the CUDA back end prints it as source.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/index.h"
#include "compiler/target.h"
#include "ir/op_def.h"
#include "ir/site.h"

namespace surefit {

/// A kernel's axes, where K is the one that a GEMM sums over. They are also the first four
/// instructions of every program.
enum Axis : int { kBatch, kRow, kColumn, kK };
constexpr int kAxisCount = 4;

/// A set of axes, one bit each.
using AxisSet = unsigned;
constexpr AxisSet axis_bit(int axis) { return 1U << static_cast<unsigned>(axis); }

/// One value. It lies in a register of the dtype `held_as(dtype)`.
struct Instruction {
  enum class Code : std::uint8_t {
    Axis,
    Literal,
    Load,         ///< Element `index` of `buffer`.
    Position,     ///< `index` itself.
    Scalar,       ///< `op` of `operands`.
    Reduce,       ///< `op` of the operand over all columns of this row.
    Gemm,         ///< This element of the kernel's GEMM.
    FirstGemm,    ///< That in the first column of this row.
    RandomBits,   ///< Draw number `index`. The operands are the key.
    Permutation,  ///< Entry `index` of a shuffle of `literal.integer` items, by the operands' key.
  };

  Code code;
  DType dtype;
  ScalarOp op = ScalarOp::Add;
  std::vector<int> operands{};
  Index index{};
  int buffer = -1;
  Literal literal{};
  AxisSet axes = 0;  ///< The axes along which the value can change.
  int phase = 0;     ///< How many reductions, one after another, it waits for.

  /// The operands, and the sources of the index.
  std::vector<int> uses() const;
  bool computes_the_same(const Instruction& other) const;
};

struct Store {
  int buffer;
  int value;
  Index index;
  bool per_row = false;  ///< One element for each row. Only in kernels that reduce.
};

/// Instructions follow the ones that they use. For each element, a back end does every load before
/// any store, so a kernel may overwrite the element that it read.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<Store> stores;
  int result = -1;  ///< In the program of a GEMM's operand, the instruction that gives its element.

  /// A program of the four axes alone.
  Program();
  /// Appends `instruction`, and fills in its axes and phase.
  int add(Instruction instruction);
  /// Which instructions `values` need, themselves included.
  std::vector<bool> needed_for(const std::vector<int>& values) const;
  /// Whether no column waits for a reduction, so that it can be stored as soon as it is summed.
  bool needs_one_pass() const;
  const Instruction& operator[](int id) const { return instructions[id]; }
  int size() const { return static_cast<int>(instructions.size()); }
};

/// How a chain of samples is cut. Every kernel's outer axis has `atoms` equal parts, of which each
/// of `count` pieces has about as many. See schedule/chain_samples.h.
struct Pieces {
  std::int64_t atoms = 0, count = 0;
};

struct Kernel {
  enum class Kind : std::uint8_t {
    Loop,  ///< `body` over rows and columns.
    /// `left`(batch, row, K) times `right`(batch, K, column). `body` is the epilogue. If that
    /// reduces, the kernel is the transpose of the graph's matmul, with its rows cut into a batch.
    Gemm,
    LibraryGemm,  ///< A GEMM for a vendor's library: strided operands, and no epilogue but a bias.
    Native,       ///< The back end's own kernel for `op`.
  };

  Kind kind = Kind::Loop;
  std::array<std::int64_t, kAxisCount> extents{1, 1, 1, 1};
  bool reduces = false;
  bool across_rows = false;          ///< See ReductionSize.
  bool is_tiled = false;             ///< Whether a GEMM is in large tiles. See Target.
  bool multiplies_bfloat16 = false;  ///< A float32 GEMM's operands have only such values.
  Program body, left, right;

  /// The chain that the kernel is in, or -1, and its position there. See chain_rows.h. A
  /// chain's kernels are in successive stages. A stage that continues a chain holds only kernels
  /// that do so.
  int chain = -1, chain_position = 0;
  Pieces pieces{};

  /// An operation that the kernel computes. Any GEMM or reduction comes first, and the others
  /// follow in order. Operations that are only inlined here, such as views, are left out.
  struct Member {
    const OpDef* op;
    const Site* site;
  };
  std::vector<Member> members{};

  const OpDef* op = nullptr;
  Attrs attrs;
  std::vector<int> inputs, outputs;  ///< The buffers of a native kernel.

  /// The kernel changes only some elements of `updated`, which must hold those of `whole` when it
  /// starts. The scheduler gives the two one slot or adds a copy, and then empties this list.
  struct Overwrite {
    int whole;
    int updated;
  };
  std::vector<Overwrite> overwrites{};

  std::vector<int> reads() const;
  std::vector<int> writes() const;
  /// With rows and columns as the graph's matmul has them.
  GemmSize gemm_size() const;

  /// Calls `visit(int&)` on every buffer that is read, or on every one that is written.
  template <class Self, class Visit>
  static void visit_reads(Self& kernel, const Visit& visit) {
    for (auto* program : {&kernel.left, &kernel.right, &kernel.body}) {
      for (auto& instruction : program->instructions) {
        if (instruction.code == Instruction::Code::Load) visit(instruction.buffer);
      }
    }
    for (auto& buffer : kernel.inputs) visit(buffer);
  }
  template <class Self, class Visit>
  static void visit_writes(Self& kernel, const Visit& visit) {
    for (auto& store : kernel.body.stores) visit(store.buffer);
    for (auto& buffer : kernel.outputs) visit(buffer);
  }
};

/// A GEMM's operand that a BLAS can read where it lies.
struct StridedMatrix {
  int buffer = -1;
  std::int64_t batch_stride = 0;
  std::int64_t leading = 0;  ///< Elements from one stored row to the next.
  bool transposed = false;   ///< Stored with `second` as the outer axis.
};

/// The operand over the axes `first` and `second`, if it is such a matrix.
std::optional<StridedMatrix> as_strided_matrix(const Kernel& kernel, const Program& operand,
                                               Axis first, Axis second);

std::string to_string(const Kernel& kernel);

}  // namespace surefit
