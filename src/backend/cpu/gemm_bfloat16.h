#pragma once

// Tiles for processors that multiply pairs of bfloat16 and sum them in float32. They are given
// float32 operands whose values are all bfloat16, so converting them loses nothing.

#include <cstdint>

#include "backend/cpu/gemm_tile.h"

namespace surefit::cpu {

/// A block's K is filled up with zeros to a multiple of the first, and is at most the second.
constexpr std::int64_t kPairedK = 32, kMostPairedK = 512;
/// A result must have room for a multiple of so many rows.
constexpr std::int64_t kPairedRows = 32;

/// A processor that has one of them has those before it too.
enum class BFloat16Unit : std::uint8_t { None, Avx512, Amx };

BFloat16Unit best_bfloat16_unit();

/// Without a unit, it is the usual tile.
GemmTile bfloat16_tile(BFloat16Unit unit);

}  // namespace surefit::cpu
