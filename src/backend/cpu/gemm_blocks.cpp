#include "backend/cpu/gemm_blocks.h"

#include <algorithm>

#include "backend/cpu/gemm_bfloat16.h"
#include "core/os/machine.h"

namespace surefit::cpu {
namespace {

using std::int64_t;

// The most floats in a strip of the left operand that is not read from a cache in place.
constexpr int64_t kBlockFloats = 32768;
// Floats in the first-level cache.
constexpr int64_t kNearFloats = 8192;

/// Of the right operand's packed block, which shares the second-level cache with the next one.
int64_t panel_floats() {
  static const int64_t floats =
      std::clamp<int64_t>(os::second_level_cache_bytes() * 3 / 32, 32768, 131072);
  return floats;
}

/// The size of the fewest equal pieces of `size` that are at most about `most`.
int64_t even_piece(int64_t size, int64_t most, int64_t unit) {
  return round_up(ceil_div(size, ceil_div(size, std::max(most, unit))), unit);
}

int64_t most_k(const GemmBlocks& blocks, const GemmOperand& left, int64_t columns) {
  constexpr int64_t kAlongRows = 288;
  if (left.runs_along_k() || blocks.turns_left) return kAlongRows;
  // Each k is another cache line of the left operand, and a tile's lines must fit the first level.
  // Those that come from memory are quicker in fewer and longer pieces.
  constexpr int64_t kStreamedLines = 64;
  constexpr int64_t kLinesIfNarrow = 96;
  constexpr int64_t kLines = 128;
  if (left.streams()) return kStreamedLines;
  return columns <= 2 * kPadding ? kLinesIfNarrow : kLines;
}

void choose_rows(GemmBlocks& blocks, int64_t rows, const GemmOperand& left, int64_t unit) {
  // A strip reaches the epilogue while it is in the first level.
  int64_t strip = kNearFloats / blocks.width;
  if (!left.is_in_place() || left.streams()) strip = std::min(strip, kBlockFloats / blocks.k_size);
  if (!left.runs_along_k()) strip = std::max(strip, 2 * kTileRows);  // Whole cache lines.
  blocks.strip = even_piece(rows, round_up(strip, unit), unit);
  // Each block of rows packs the right operand again, unless that is kept.
  constexpr int64_t kRowsForAPacking = 1024;
  blocks.rows =
      blocks.keeps_right ? blocks.strip : even_piece(rows, kRowsForAPacking, blocks.strip);
}

/// A GEMM of few rows takes as long as its right operand takes to come from memory. That is
/// least if it is read where it lies and in order, which the processor foresees.
std::optional<GemmBlocks> thin_blocks(const GemmSize& whole, int64_t columns,
                                      const GemmOperand& left, const GemmOperand& right,
                                      const GemmTile& tile) {
  constexpr int64_t kMostRows = 12;
  constexpr int64_t kLines = 32;
  constexpr int64_t kLineFloats = 4096;
  constexpr int64_t kDotColumns = 256;
  if (whole.rows > kMostRows || !right.is_large() || !right.is_in_place()) return std::nullopt;
  GemmBlocks blocks{.rows = kTileRows, .strip = kTileRows, .packs = false, .is_thin = true};
  blocks.takes_dots =
      left.is_dense_along_depth() && right.is_dense_along_depth() && whole.k_size >= 8 * tile.lanes;
  const bool has_long_rows =
      right.k_stride() && whole.columns % tile.lanes == 0 && whole.columns >= 4 * tile.columns;
  const bool is_large = whole.k_size * whole.columns > 8 * kBlockFloats;
  if (!blocks.takes_dots && !(has_long_rows && is_large)) return std::nullopt;
  blocks.columns = even_piece(columns, blocks.takes_dots ? kDotColumns : kLineFloats, tile.lanes);
  blocks.width = blocks.columns;
  blocks.k_size = even_piece(whole.k_size, blocks.takes_dots ? kLineFloats : kLines, tile.lanes);
  return blocks;
}

}  // namespace

GemmBlocks choose_blocks(const GemmSize& whole, int64_t rows, int64_t columns,
                         const GemmOperand& left, const GemmOperand& right, const GemmTile& tile) {
  constexpr int64_t kColumnsToTurn = 64;
  constexpr int64_t kLeastKToInterleave = 32;
  constexpr int64_t kLineFloats = 16;
  constexpr int64_t kMostColumns = 512;

  if (const auto thin = thin_blocks(whole, columns, left, right, tile)) return *thin;
  GemmBlocks blocks;
  blocks.turns_left = !tile.takes_pairs && !left.runs_along_k() &&
                      columns >= std::max(kColumnsToTurn, 2 * tile.columns);
  blocks.k_size = tile.takes_pairs
                      ? even_piece(whole.k_size, kMostPairedK, kPairedK)
                      : even_piece(whole.k_size, most_k(blocks, left, whole.columns), kLineFloats);
  const int64_t room = panel_floats() * (tile.takes_pairs ? 2 : 1);
  blocks.columns = even_piece(columns, std::min(room / blocks.k_size, kMostColumns), tile.columns);
  blocks.width = std::min({blocks.columns, columns, round_up(whole.columns, tile.lanes)});
  // Interleaving changes the order of a sum, so it and its blocks cannot depend on the threads.
  blocks.interleaves = tile.interleave != nullptr && whole.columns <= tile.lanes &&
                       whole.k_size >= kLeastKToInterleave && left.comes_in_fours() &&
                       left.runs_along_k();
  // Packing pays if many rows use it, unless the operand already lies as it would be packed.
  const std::optional<int64_t> stride = right.k_stride();
  blocks.packs = blocks.interleaves || tile.takes_pairs || !stride ||
                 whole.columns % tile.lanes != 0 ||
                 (*stride > tile.columns && rows > 2 * kTileRows);
  blocks.keeps_right = whole.k_size * blocks.width <= room * 4 / 3;
  choose_rows(blocks, rows, left, tile.takes_pairs ? kPairedRows : kTileRows);
  return blocks;
}

}  // namespace surefit::cpu
