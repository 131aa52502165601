#pragma once

#include "backend/cpu/gemm_tile.h"

namespace surefit::cpu {

/// The members of a GemmTile that copy its operands.
struct GemmPacking {
  decltype(GemmTile::pack) pack;
  decltype(GemmTile::turn) turn;
};

GemmPacking gemm_packing();

}  // namespace surefit::cpu
