#pragma once

#include <optional>

#include "backend/cpu/product_tile.h"
#include "backend/cpu/tile_program.h"

namespace surefit::cpu {

/// One side of a matrix product. If its program is a load whose position is a sum of a part for
/// the row (or column) and a part for k, blocks are read where they lie. Otherwise the program is
/// run to fill them.
class ProductOperand {
 public:
  /// `outer` is kRow for the left operand and kColumn for the right.
  ProductOperand(const Program& program, Axis outer);

  /// The block lasts until `scratch` is used again.
  Block block(std::int64_t batch, const Range& outer, const Range& depth, const Bindings& bindings,
              Scratch& scratch) const;

  bool is_in_place() const { return !elements_; }
  /// Whether neighbours in memory differ in k.
  bool runs_along_depth() const { return along_depth_; }
  double cycles_per_element() const { return elements_ ? elements_->cycles_per_point() : 0; }

 private:
  bool along_depth_ = true;
  int buffer_ = -1;
  std::optional<TileProgram> outer_offsets_, depth_offsets_, elements_;
};

}  // namespace surefit::cpu
