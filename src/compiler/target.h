#pragma once

#include <cstdint>

#include "ir/op_def.h"

namespace surefit {

class ChainTarget;
struct Convolution;

/// `batch` GEMMs of [rows, K] by [K, columns].
struct GemmSize {
  std::int64_t batch, rows, columns, k_size;
  /// The left operand is an implicit im2col: a view of a convolution's overlapping windows.
  bool is_im2col = false;
  bool is_half = false;      ///< The operands are 16-bit floats.
  bool widens = false;       ///< The result is float32 all the same.
  bool is_tiled = false;     ///< A pass has chosen the back end's own large tiles for it.
  std::int64_t samples = 1;  ///< The size of the outermost of the axes that K joins.
};

/// A reduction with `rows` results, each over `columns` elements. It is `across_rows` if neighbours
/// in memory belong to different results, as in a sum over the batch.
struct ReductionSize {
  std::int64_t rows, columns;
  bool across_rows;
  std::int64_t samples = 1;  ///< The size of the outermost of the axes that the columns join.
};

/// What the compiler asks about a device. The answers never depend on timing or on the number of
/// threads, since they decide the order in which floats are added.
class Target {
 public:
  virtual ~Target() = default;
  /// Whether a vendor's library runs this GEMM. Nothing is fused into it then.
  virtual bool uses_library(const GemmSize& size) const = 0;
  /// Whether that library multiplies this 16-bit float as it is, with sums in float32.
  virtual bool library_takes(DType /*half*/) const { return false; }
  /// Whether the back end's own large-tile kernel runs it. That takes the 16-bit floats that
  /// `library_takes` as they are, and can reduce over the rows in its epilogue.
  virtual bool uses_large_tiles(const GemmSize& /*size*/) const { return false; }
  /// Whether it is quicker in large tiles than in the library, if that saves a pass over its
  /// result.
  virtual bool prefers_an_epilogue(const GemmSize& /*size*/) const { return false; }
  /// Into how many equal parts to cut its rows, so that its epilogue reduces each; or 0 if no cut
  /// is worth it. If `given` is not 0, no other cut is possible.
  virtual std::int64_t parts_in_epilogue(const GemmSize& /*size*/, std::int64_t /*given*/) const {
    return 0;
  }
  /// Whether it computes each element of an operand about once, if the other has so many lines.
  virtual bool reads_once(std::int64_t /*other_lines*/) const { return false; }
  /// Whether this operation, expanded as it is, comes to one GEMM in large tiles.
  virtual bool uses_large_tiles(const OpDef& /*op*/, const Attrs& /*attrs*/,
                                DType /*dtype*/) const {
    return false;
  }
  /// Whether a vendor's library runs this operation, whose first input has this dtype. The compiler
  /// then uses the operation's `expand_for_library`.
  virtual bool uses_library(const OpDef& /*op*/, const Attrs& /*attrs*/, DType /*dtype*/) const {
    return false;
  }
  /// Whether it runs a float32 convolution as ops/winograd.h does. With `is_bfloat16`, the operands
  /// have been widened from that.
  virtual bool uses_winograd(const Convolution& /*c*/, bool /*is_bfloat16*/) const { return false; }
  /// Whether element-wise values of this size are quicker to compute again than to store.
  virtual bool recomputes(std::int64_t /*elements*/) const { return false; }
  /// Whether a kernel widens a 16-bit float for less than it takes to read a float32 copy.
  virtual bool widens_freely() const { return false; }
  /// Whether a load is far slower if its position is computed for each point, and not for whole
  /// rows or columns.
  virtual bool minds_scattered_loads() const { return false; }
  /// Whether a kernel is light enough to join a chain. A loop has a K of 1.
  virtual bool chains(const GemmSize& /*size*/) const { return false; }
  /// If it is not null, chains are those of schedule/chain_samples.h instead.
  virtual const ChainTarget* chain_target() const { return nullptr; }
  /// The element-wise operations that take as long as a branch does, which the host must steer.
  virtual double cost_of_a_branch() const { return 1e4; }
  /// The most iterations of a scan that its loop's body holds. With two, the second can store the
  /// carry where the first read it. With more, their kernels can share launches.
  virtual int iterations_in_a_body() const { return 2; }
  /// The elements that a pass over a table takes in the time in which a scatter takes one update of
  /// a row that many others name too, such as padding's.
  virtual std::int64_t cost_of_a_repeated_row() const { return 0; }
  /// Split-K: into about how many parts the summed axis should be cut to keep the device busy.
  virtual std::int64_t parts_for(const GemmSize& size) const = 0;
  virtual std::int64_t parts_for(const ReductionSize& size) const = 0;
};

}  // namespace surefit
