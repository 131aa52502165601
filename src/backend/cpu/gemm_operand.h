#pragma once

#include <optional>

#include "backend/cpu/gemm_tile.h"
#include "backend/cpu/lookahead.h"
#include "backend/cpu/tile_program.h"

namespace surefit::cpu {

/// One side of a GEMM. If its program is a load whose position is a sum of a part for
/// the row (or column) and a part for k, blocks are read where they lie. Otherwise the program is
/// run to fill them.
class GemmOperand {
 public:
  struct Piece {
    std::int64_t batch = -1;
    Range outer{}, ks{};
  };

  /// `outer` is kRow for the left operand and kColumn for the right.
  GemmOperand(const Kernel& kernel, Axis outer, const std::vector<Slot>& slots);

  /// The block lasts until `scratch` is used again.
  Block block(const Piece& piece, const Bindings& bindings, Scratch& scratch) const;
  /// For an operand that is computed and does not run along k: writes a block k by k.
  void compute(const Piece& piece, const Bindings& bindings, float* to, std::int64_t stride) const {
    elements_.value().run({piece.batch, piece.ks, piece.outer, to, stride}, bindings);
  }
  /// Lists the cache lines that a block of an operand which `streams` comes from, or one of so many
  /// `parts` of them.
  void look_ahead(const Piece& piece, const Bindings& bindings, Lookahead& ahead,
                  std::int64_t part = 0, std::int64_t parts = 1) const;

  bool is_in_place() const { return !elements_; }
  /// Whether it is too large to stay in a core's cache, and each element is read about once.
  bool is_large() const { return is_large_; }
  /// Whether its blocks are worth fetching ahead. This depends on chains, and so on the threads.
  bool streams() const { return is_large_ && !is_local_; }
  /// Whether neighbours in memory differ in k.
  bool runs_along_k() const { return along_k_; }
  /// Whether in every block each k comes right after the one before.
  bool is_dense_along_depth() const { return elements_ ? along_k_ : by_k_.stride() == 1; }
  /// Whether in every block each four values of k are neighbours.
  bool comes_in_fours() const { return comes_in_fours_; }
  /// From one k to the next, if it is a matrix whose neighbours differ in the row (or column).
  std::optional<std::int64_t> k_stride() const { return k_stride_; }
  double cycles_per_element() const { return elements_ ? elements_->cycles_per_point() : 0; }

 private:
  /// One of the two parts of a position.
  class Part {
   public:
    Part() = default;
    Part(const Program& program, const Index& index, Axis axis, Axis other);
    /// May write kPadding more elements.
    void fill(std::int64_t batch, const Range& coords, std::int64_t* out,
              const Bindings& bindings) const;
    std::optional<std::int64_t> stride() const;

   private:
    std::int64_t offset_ = 0;
    AxisSum of_batch_, of_axis_;
    std::optional<TileProgram> program_;  // Instead, if a term's source is computed.
  };

  bool along_k_ = true;
  bool is_large_ = false, is_local_ = false;
  bool comes_in_fours_ = false;
  // These describe the load that gives the elements, or else the first that they are computed from.
  int buffer_ = -1;
  std::int64_t element_bytes_ = 4;
  std::optional<std::int64_t> k_stride_;
  Part by_outer_, by_k_;
  std::optional<TileProgram> elements_;
};

}  // namespace surefit::cpu
