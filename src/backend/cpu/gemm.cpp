// Cuts a GEMM into tasks, and runs a task block by block. A block of the result is
// summed in scratch memory, and goes from there through the kernel's epilogue.

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

#include "backend/cpu/gemm_blocks.h"
#include "backend/cpu/routine.h"

namespace surefit::cpu {
namespace {

using std::int64_t;
using Piece = GemmOperand::Piece;

/// A large matrix that a GEMM's epilogue reads or writes, row by row.
struct EpilogueStream {
  int buffer;
  int64_t offset, batch_stride, row_stride, element_bytes;
};

std::vector<EpilogueStream> streams_of_epilogue(const Kernel& kernel) {
  std::vector<EpilogueStream> streams;
  const auto consider = [&](int buffer, const Index& index, DType dtype) {
    const auto bytes = static_cast<int64_t>(size_of(dtype));
    const auto batch = index.linear_stride(kBatch);
    const auto row = index.linear_stride(kRow);
    const bool is_plain =
        std::ranges::all_of(index.terms, [](const Term& term) { return term.source < kAxisCount; });
    if (is_plain && batch && row && index.linear_stride(kColumn) == 1 &&
        (index.highest() - index.lowest()) * bytes > kCachedBytes &&
        std::ranges::count(streams, buffer, &EpilogueStream::buffer) == 0) {
      streams.push_back({buffer, index.offset, *batch, *row, bytes});
    }
  };
  for (const Instruction& each : kernel.body.instructions) {
    if (each.code == Instruction::Code::Load) consider(each.buffer, each.index, each.dtype);
  }
  for (const Store& store : kernel.body.stores)
    consider(store.buffer, store.index, kernel.body[store.value].dtype);
  return streams;
}

/// Finds an operand's blocks, and keeps the last two: the one in use and the one to come.
class BlockFinder {
 public:
  void restart() { pieces_ = {}; }

  const Block& find(const GemmOperand& operand, const Piece& piece, const Bindings& bindings) {
    if (pieces_[newest_] != piece) newest_ = 1 - newest_;
    if (std::exchange(pieces_[newest_], piece) != piece)
      blocks_[newest_] = operand.block(piece, bindings, scratch_[newest_]);
    return blocks_[newest_];
  }

 private:
  std::array<Piece, 2> pieces_{};
  std::array<Block, 2> blocks_{};
  std::array<Scratch, 2> scratch_;
  int newest_ = 0;
};

class Gemm final : public Routine {
 public:
  explicit Gemm(const Kernel& kernel)
      : size_(kernel.gemm_size()),
        left_(kernel, kRow),
        right_(kernel, kColumn),
        epilogue_(kernel.body, {}),
        epilogue_streams_(streams_of_epilogue(kernel)) {
    cycles_ = static_cast<double>(size_.batch) * task_cycles(size_.rows, size_.columns);
    choose_grid(tasks_for(cycles_, std::numeric_limits<int>::max()));
    const auto largest_share = [](int64_t size, int64_t parts, int64_t unit) {
      return ceil_div(ceil_div(size, unit), parts) * unit;
    };
    blocks_ = choose_blocks(size_, largest_share(size_.rows, row_parts_, kRowUnit),
                            largest_share(size_.columns, column_parts_, column_unit()), left_,
                            right_, tile_);
  }

  void run(int task, const Bindings& bindings) const override {
    const Share share{share_of(size_.batch, batch_parts_, task / (row_parts_ * column_parts_)),
                      share_of(size_.columns, column_parts_, task % column_parts_, column_unit()),
                      share_of(size_.rows, row_parts_, task / column_parts_ % row_parts_, kRowUnit),
                      {0, size_.k_size}};
    thread_local Workspace space;
    space.left.restart();
    space.right.restart();
    for (std::optional<Share> now = first_block(share); now;) {
      const std::optional<Share> next = block_after(*now, share);
      run_block(*now, next, share, bindings, space);
      now = next;
    }
  }

 private:
  /// A part of the work, by its range on each axis. Blocks go through the last axis first.
  using Share = std::array<Range, 4>;
  enum ShareAxis : int { kBatches, kColumns, kRows, kKs };

  struct Workspace {
    BlockFinder left, right;
    Scratch packed, result, turned, turned_tables;
    Lookahead ahead;
  };

  static constexpr int64_t kRowUnit = 8;
  int64_t column_unit() const { return 2 * tile_.lanes; }

  double task_cycles(int64_t rows, int64_t columns) const {
    const auto m = static_cast<double>(round_up(rows, 2));
    const auto n = static_cast<double>(round_up(columns, tile_.lanes));
    const auto k = static_cast<double>(size_.k_size);
    // Two multiply-adds a cycle, but a narrow tile waits for its loads.
    const double arithmetic = m * k * (0.2 + n / static_cast<double>(2 * tile_.lanes));
    // The epilogue copies parts of rows, and reads and writes whole ones where they lie.
    const double copies =
        columns < size_.columns ? 0.3 * static_cast<double>(epilogue_streams_.size()) : 0;
    return 500 + arithmetic + m * k * (0.15 + left_.cycles_per_element()) +
           k * n * (0.5 + right_.cycles_per_element()) +
           m * n * (epilogue_.cycles_per_point() + copies);
  }

  /// Tasks that share rows each read the left operand, and those that share columns each read the
  /// right one. Takes the grid whose largest task is the shortest.
  void choose_grid(int64_t tasks) {
    double best = std::numeric_limits<double>::infinity();
    const int64_t units = ceil_div(size_.columns, column_unit());
    for (int64_t batches = std::min(tasks, size_.batch); batches > 0; batches /= 2) {
      for (int64_t columns = 1; columns <= std::min(tasks / batches, units); ++columns) {
        const int64_t rows = std::min(tasks / batches / columns, ceil_div(size_.rows, kRowUnit));
        const double cycles =
            static_cast<double>(ceil_div(size_.batch, batches)) *
            task_cycles(ceil_div(size_.rows, rows),
                        std::min(size_.columns, ceil_div(units, columns) * column_unit()));
        if (cycles >= best) continue;
        best = cycles;
        batch_parts_ = batches;
        row_parts_ = rows;
        column_parts_ = columns;
      }
    }
    tasks_ = static_cast<int>(batch_parts_ * row_parts_ * column_parts_);
  }

  Range piece_from(int64_t begin, const Share& share, std::size_t axis) const {
    const std::array<int64_t, 4> sizes{1, blocks_.columns, blocks_.rows, blocks_.k_size};
    return {begin, std::min(begin + sizes[axis], share[axis].end)};
  }

  Share first_block(const Share& share) const {
    Share block;
    for (std::size_t axis = 0; axis < block.size(); ++axis)
      block[axis] = piece_from(share[axis].begin, share, axis);
    return block;
  }

  std::optional<Share> block_after(Share block, const Share& share) const {
    for (std::size_t axis = block.size(); axis-- > 0;) {
      const bool wraps = block[axis].end == share[axis].end;
      block[axis] = piece_from(wraps ? share[axis].begin : block[axis].end, share, axis);
      if (!wraps) return block;
    }
    return std::nullopt;
  }

  static Piece piece_of(const Share& block, ShareAxis outer) {
    return {block[kBatches].begin, block[outer], block[kKs]};
  }

  Panels panels_for(const Share& block, bool first_rows, const Bindings& bindings,
                    Workspace& space) const {
    const Piece piece = piece_of(block, kColumns);
    if (!blocks_.packs) {
      const Block& right = space.right.find(right_, piece, bindings);
      return {right.base + right.outer[0] + right.k_offsets[0], right_.k_stride().value_or(0)};
    }
    float* packed = space.packed.reserve<float>(
                        (blocks_.keeps_right ? size_.k_size : blocks_.k_size) * blocks_.width) +
                    (blocks_.keeps_right ? piece.ks.begin * blocks_.width : 0);
    if (first_rows || !blocks_.keeps_right) {
      tile_.pack(packed, space.right.find(right_, piece, bindings), piece.outer.size(),
                 piece.ks.size());
      if (blocks_.interleaves) tile_.interleave(packed, piece.ks.size());
    }
    return {packed, 0, blocks_.interleaves};
  }

  /// A copy in which each row has runs of `tile_.columns` values of k.
  Block turned(const Block& left, int64_t rows, int64_t k_size, Workspace& space) const {
    const int64_t run = tile_.columns;
    auto* values = space.turned.reserve<float>(rows * k_size);
    auto* tables = space.turned_tables.reserve<int64_t>(rows + k_size);
    tile_.pack(values, {left.base, left.k_offsets, left.outer}, k_size, rows);
    for (int64_t row = 0; row < rows; ++row) tables[row] = row * run;
    for (int64_t k = 0; k < k_size; k += run)
      std::iota(tables + rows + k, tables + rows + k + run, k * rows);
    return {values, tables, tables + rows};
  }

  /// The last few blocks of the K each fetch some of the rows.
  void look_to_epilogue(const Share& block, const Bindings& bindings, Lookahead& ahead) const {
    const int64_t parts = std::min<int64_t>(ceil_div(size_.k_size, blocks_.k_size), 4);
    const int64_t part = parts - 1 - ceil_div(size_.k_size - block[kKs].end, blocks_.k_size);
    if (part < 0) return;
    const Range share = share_of(block[kRows].size(), parts, part);
    const Range rows{block[kRows].begin + share.begin, block[kRows].begin + share.end};
    for (const auto& [buffer, offset, batch_stride, row_stride, bytes] : epilogue_streams_) {
      const auto* first =
          static_cast<const std::byte*>(bindings.addresses[buffer]) +
          (offset + block[kBatches].begin * batch_stride + block[kColumns].begin) * bytes;
      const int64_t together = row_stride == block[kColumns].size() ? rows.size() : 1;
      for (int64_t row = rows.begin; row < rows.end; row += together)
        ahead.add(first + row * row_stride * bytes, together * block[kColumns].size() * bytes);
    }
  }

  void multiply(float* result, const Share& block, const std::optional<Share>& next,
                const Share& share, const Bindings& bindings, Workspace& space) const {
    const bool first_rows = block[kRows].begin == share[kRows].begin;
    const Panels right = panels_for(block, first_rows, bindings, space);
    Block left = space.left.find(left_, piece_of(block, kRows), bindings);
    if (blocks_.turns_left && block[kKs].size() % tile_.columns == 0)
      left = turned(left, block[kRows].size(), block[kKs].size(), space);
    const bool completes = block[kKs].end == size_.k_size;
    space.ahead.clear();
    look_to_epilogue(block, bindings, space.ahead);
    const auto look_to = [&](const GemmOperand& operand, BlockFinder& finder, ShareAxis outer) {
      const Piece piece = piece_of(*next, outer);
      if (operand.streams() && piece != piece_of(block, outer))
        operand.look_ahead(piece, finder.find(operand, piece, bindings), space.ahead);
    };
    if (next && !blocks_.is_thin) {
      const bool rereads = blocks_.keeps_right && (*next)[kColumns] == block[kColumns] &&
                           (*next)[kBatches] == block[kBatches] && (completes || !first_rows);
      // Fetching costs a tenth of the time. Long runs that a processor foresees by itself are worth
      // that only when they are first read, and may be in no cache.
      if (!rereads && !right_.runs_along_k()) look_to(right_, space.right, kColumns);
      if (!left_.runs_along_k() || (*next)[kColumns].begin == share[kColumns].begin)
        look_to(left_, space.left, kRows);
    }
    tile_.multiply(result, block[kKs].begin > 0, left, right, block[kRows].size(),
                   block[kColumns].size(), block[kKs].size(), space.ahead, space.ahead.size());
  }

  void run_block(const Share& block, const std::optional<Share>& next, const Share& share,
                 const Bindings& bindings, Workspace& space) const {
    // The epilogue may read on to the end of a strip.
    auto* result = space.result.reserve<float>(blocks_.rows * blocks_.width + kStrip);
    const Range& columns = block[kColumns];
    if (blocks_.takes_dots) {
      tile_.dots(result, block[kKs].begin > 0,
                 space.left.find(left_, piece_of(block, kRows), bindings),
                 space.right.find(right_, piece_of(block, kColumns), bindings), block[kRows].size(),
                 columns.size(), block[kKs].size());
    } else {
      multiply(result, block, next, share, bindings, space);
    }
    if (block[kKs].end < size_.k_size) return;
    epilogue_.run({block[kBatches].begin, block[kRows], columns, result,
                   round_up(columns.size(), tile_.lanes)},
                  bindings);
  }

  GemmTile tile_ = gemm_tile();
  GemmSize size_;
  GemmOperand left_, right_;
  TileProgram epilogue_;
  std::vector<EpilogueStream> epilogue_streams_;
  int64_t batch_parts_ = 1, row_parts_ = 1, column_parts_ = 1;
  GemmBlocks blocks_;
};

}  // namespace

std::unique_ptr<Routine> make_gemm(const Kernel& kernel) { return std::make_unique<Gemm>(kernel); }

}  // namespace surefit::cpu
