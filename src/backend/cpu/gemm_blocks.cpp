#include "backend/cpu/gemm_blocks.h"

#include <algorithm>

namespace surefit::cpu {
namespace {

using std::int64_t;

// Floats in a block of either operand or of the result. Three of them fit in 512 KiB.
// The blocks of a large GEMM are up to four times that.
constexpr int64_t kBlockFloats = 32768;
// Floats in the first-level cache.
constexpr int64_t kNearFloats = 8192;

/// The size of the fewest equal pieces of `size` that are at most about `most`.
int64_t even_piece(int64_t size, int64_t most, int64_t unit) {
  return round_up(ceil_div(size, ceil_div(size, std::max(most, unit))), unit);
}

constexpr int64_t kShallow = 256;  // A K that goes as one block.

int64_t most_columns(int64_t k_size, bool turns_left) {
  constexpr int64_t kUsual = 128;
  if (k_size <= kShallow) return 2 * kUsual;
  // Each block of columns turns the left operand again.
  return turns_left ? 4 * kUsual : kUsual;
}

int64_t most_k(const GemmOperand& left, int64_t width) {
  constexpr int64_t kAlongRows = 288;
  if (left.runs_along_k()) return kAlongRows;
  // Each k is another cache line of the left operand, and a tile's lines must fit the first level.
  // Those that come from memory are quicker in fewer and longer pieces.
  constexpr int64_t kStreamedLines = 64;
  constexpr int64_t kLinesIfNarrow = 96;
  constexpr int64_t kLines = 128;
  if (left.streams()) return kStreamedLines;
  return width <= 2 * kPadding ? kLinesIfNarrow : kLines;
}

int64_t most_rows(const GemmBlocks& blocks, const GemmOperand& left) {
  // Each block of rows packs the right operand again, unless that is kept.
  constexpr int64_t kWide = 128;
  if (!blocks.keeps_right && blocks.width >= kWide) return 11 * kTileRows;
  // If it is, rows can go few at a time, and reach the body while they are in the first level.
  const int64_t rows = blocks.keeps_right ? std::max(kNearFloats / blocks.width, 2 * kTileRows)
                                          : kBlockFloats / blocks.width;
  const bool is_cached = left.is_in_place() && !left.streams();
  return is_cached ? rows : std::min(rows, kBlockFloats / blocks.k_size);
}

/// A GEMM of few rows takes as long as its right operand takes to come from memory. That is
/// least if it is read where it lies and in order, which the processor foresees.
std::optional<GemmBlocks> thin_blocks(const GemmSize& whole, int64_t columns,
                                      const GemmOperand& left, const GemmOperand& right,
                                      const GemmTile& tile) {
  constexpr int64_t kMostRows = 12;
  constexpr int64_t kLines = 32;
  constexpr int64_t kLineFloats = 4096;
  if (whole.rows > kMostRows || !right.streams()) return std::nullopt;
  GemmBlocks blocks{.rows = kTileRows, .packs = false, .is_thin = true};
  blocks.takes_dots =
      left.is_dense_along_depth() && right.is_dense_along_depth() && whole.k_size >= 8 * tile.lanes;
  const bool has_long_rows =
      right.k_stride() && whole.columns % tile.lanes == 0 && whole.columns >= 4 * tile.columns;
  const bool is_large = whole.k_size * whole.columns > 8 * kBlockFloats;
  if (!blocks.takes_dots && !(has_long_rows && is_large)) return std::nullopt;
  blocks.columns = even_piece(columns, blocks.takes_dots ? kShallow : kLineFloats, tile.lanes);
  blocks.width = blocks.columns;
  blocks.k_size = even_piece(whole.k_size, blocks.takes_dots ? kLineFloats : kLines, tile.lanes);
  return blocks;
}

}  // namespace

GemmBlocks choose_blocks(const GemmSize& whole, int64_t rows, int64_t columns,
                         const GemmOperand& left, const GemmOperand& right, const GemmTile& tile) {
  constexpr int64_t kColumnsToTurn = 256;
  constexpr int64_t kLeastKToInterleave = 32;
  constexpr int64_t kLineFloats = 16;

  if (const auto thin = thin_blocks(whole, columns, left, right, tile)) return *thin;
  GemmBlocks blocks;
  blocks.turns_left = !left.runs_along_k() && left.is_in_place() && columns >= kColumnsToTurn &&
                      whole.k_size >= tile.columns;
  blocks.columns = even_piece(columns, most_columns(whole.k_size, blocks.turns_left), tile.columns);
  blocks.width = std::min({blocks.columns, columns, round_up(whole.columns, tile.lanes)});
  // Interleaving changes the order of a sum, so it and its blocks cannot depend on the threads.
  blocks.interleaves = tile.interleave != nullptr && whole.columns <= tile.lanes &&
                       whole.k_size >= kLeastKToInterleave && left.comes_in_fours();
  // Packing pays if many rows use it, unless the operand already lies as it would be packed.
  const std::optional<int64_t> stride = right.k_stride();
  blocks.packs = blocks.interleaves || !stride || whole.columns % tile.lanes != 0 ||
                 (*stride > tile.columns && rows > 2 * kTileRows);
  blocks.k_size = blocks.turns_left
                      ? std::min(whole.k_size - whole.k_size % tile.columns, kShallow)
                      : even_piece(whole.k_size, most_k(left, blocks.width), kLineFloats);
  blocks.keeps_right = whole.k_size * blocks.width <= 2 * kBlockFloats;
  blocks.rows = even_piece(rows, round_up(most_rows(blocks, left), kTileRows), kTileRows);
  return blocks;
}

}  // namespace surefit::cpu
