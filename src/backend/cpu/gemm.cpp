// Cuts a GEMM into tasks, and runs a task block by block. A block of the result is
// summed in scratch memory, and goes from there through the kernel's epilogue.

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

#include "backend/cpu/gemm_bfloat16.h"
#include "backend/cpu/gemm_blocks.h"
#include "backend/cpu/routine.h"

namespace surefit::cpu {
namespace {

using std::int64_t;
using Piece = GemmOperand::Piece;

/// A matrix that a GEMM's epilogue reads or writes, row by row.
struct EpilogueStream {
  int buffer;
  int64_t offset, batch_stride, row_stride, element_bytes;
  bool is_contended;
};

std::vector<EpilogueStream> streams_of_epilogue(const Kernel& kernel,
                                                const std::vector<Slot>& slots) {
  std::vector<EpilogueStream> streams;
  const auto consider = [&](int buffer, const Index& index, DType dtype, bool is_written) {
    const auto bytes = static_cast<int64_t>(size_of(dtype));
    const int64_t span = (index.highest() - index.lowest()) * bytes;
    const auto batch = index.linear_stride(kBatch);
    const auto row = index.linear_stride(kRow);
    const bool is_plain =
        std::ranges::all_of(index.terms, [](const Term& term) { return term.source < kAxisCount; });
    if (is_plain && slots[buffer].role != Slot::Role::Local && batch && row &&
        index.linear_stride(kColumn) == 1 && span > kCachedBytes / 8 &&
        std::ranges::count(streams, buffer, &EpilogueStream::buffer) == 0) {
      // Other cores may still hold the lines of a small one.
      streams.push_back(
          {buffer, index.offset, *batch, *row, bytes, is_written && span <= 8 * kCachedBytes});
    }
  };
  for (const Store& store : kernel.body.stores)
    consider(store.buffer, store.index, kernel.body[store.value].dtype, true);
  for (const Instruction& each : kernel.body.instructions) {
    if (each.code == Instruction::Code::Load) consider(each.buffer, each.index, each.dtype, false);
  }
  return streams;
}

GemmTile tile_for(const Kernel& kernel) {
  // A smaller one would take longer to convert than to multiply.
  const GemmSize size = kernel.gemm_size();
  const bool converts =
      kernel.multiplies_bfloat16 && std::min({size.rows, size.columns, size.k_size}) >= 16;
  return converts ? bfloat16_tile(best_bfloat16_unit()) : gemm_tile();
}

class Gemm final : public Routine {
 public:
  Gemm(const Kernel& kernel, const std::vector<Slot>& slots)
      : tile_(tile_for(kernel)),
        size_(kernel.gemm_size()),
        pieces_(kernel.pieces),
        left_(kernel, kRow, slots),
        right_(kernel, kColumn, slots),
        epilogue_(kernel.body, {.lines = size_.batch * size_.rows, .width = size_.columns}),
        epilogue_streams_(streams_of_epilogue(kernel, slots)) {
    cycles_ = static_cast<double>(size_.batch) * task_cycles(size_.rows, size_.columns);
    if (pieces_.count > 0) {
      (size_.batch > 1 ? batch_parts_ : row_parts_) = pieces_.count;
    } else {
      choose_grid(tasks_for(cycles_, std::numeric_limits<int>::max()));
    }
    tasks_ = static_cast<int>(batch_parts_ * row_parts_ * column_parts_);
    const auto largest_share = [](int64_t size, int64_t parts, int64_t unit) {
      return ceil_div(ceil_div(size, unit), parts) * unit;
    };
    blocks_ = choose_blocks(size_, largest_share(size_.rows, row_parts_, kRowUnit),
                            largest_share(size_.columns, column_parts_, column_unit()), left_,
                            right_, tile_);
  }

  void run(int task, const Bindings& bindings) const override {
    const Share share = share_for(task);
    thread_local Workspace space;
    for (std::optional<Share> now = first_block(share, share, 0); now;) {
      const std::optional<Share> next = block_after(*now, share, kStrips);
      run_block(*now, next, share, bindings, space);
      now = next;
    }
  }

 private:
  /// A part of the work, by its range on each axis. Blocks go through the last axis first. A strip
  /// is some of a block's rows.
  using Share = std::array<Range, 5>;
  enum ShareAxis : int { kBatches, kColumns, kRows, kKs, kStrips };

  struct Workspace {
    Scratch left, right, packed, result, turned, turned_tables;
    Panels panels{};
    Lookahead ahead;
  };

  static constexpr int64_t kRowUnit = 8;
  int64_t column_unit() const { return 2 * tile_.lanes; }

  double task_cycles(int64_t rows, int64_t columns) const {
    const auto m = static_cast<double>(round_up(rows, 2));
    const auto n = static_cast<double>(round_up(columns, tile_.lanes));
    const auto k = static_cast<double>(size_.k_size);
    // Two multiply-adds a cycle, but a narrow tile waits for its loads.
    const double arithmetic =
        m * k * (0.2 + n / static_cast<double>(tile_.lanes * (tile_.takes_pairs ? 8 : 2)));
    return 500 + arithmetic + m * k * (0.15 + left_.cycles_per_element()) +
           k * n * (0.5 + right_.cycles_per_element()) + m * n * epilogue_.cycles_per_point();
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
  }

  Share share_for(int task) const {
    Share share{share_of(size_.batch, batch_parts_, task / (row_parts_ * column_parts_)),
                share_of(size_.columns, column_parts_, task % column_parts_, column_unit()),
                share_of(size_.rows, row_parts_, task / column_parts_ % row_parts_, kRowUnit),
                {0, size_.k_size}};
    if (pieces_.count > 0 && size_.batch > 1)
      share[kBatches] = piece_of(size_.batch, pieces_, task);
    if (pieces_.count > 0 && size_.batch == 1) share[kRows] = piece_of(size_.rows, pieces_, task);
    return share;
  }

  Range range_from(int64_t begin, const Range& whole, std::size_t axis) const {
    const std::array<int64_t, 5> sizes{1, blocks_.columns, blocks_.rows, blocks_.k_size,
                                       blocks_.strip};
    return {begin, std::min(begin + sizes[axis], whole.end)};
  }

  /// `block`, back at the start of the axes from `axis` on.
  Share first_block(Share block, const Share& share, std::size_t axis) const {
    for (; axis < block.size(); ++axis) {
      const Range& whole = axis == kStrips ? block[kRows] : share[axis];
      block[axis] = range_from(whole.begin, whole, axis);
    }
    return block;
  }

  /// The next block that differs along `last`, or along an axis before it.
  std::optional<Share> block_after(Share block, const Share& share, ShareAxis last) const {
    for (std::size_t axis = last + 1; axis-- > 0;) {
      const Range whole = axis == kStrips ? block[kRows] : share[axis];
      if (block[axis].end == whole.end) continue;
      block[axis] = range_from(block[axis].end, whole, axis);
      return first_block(block, share, axis + 1);
    }
    return std::nullopt;
  }

  static Piece operand_piece(const Share& block, ShareAxis outer) {
    return {block[kBatches].begin, block[outer], block[kKs]};
  }

  /// Whether the right operand's panels are at hand from earlier rows.
  bool has_panels(const Share& block, const Share& share) const {
    return blocks_.keeps_right && block[kRows].begin > share[kRows].begin;
  }

  void pack(float* packed, const Piece& piece, const Bindings& bindings, Workspace& space) const {
    if (right_.is_in_place() || right_.runs_along_k() || tile_.takes_pairs) {
      tile_.pack(packed, right_.block(piece, bindings, space.right), piece.outer.size(),
                 piece.ks.size());
    } else {
      for_pieces(piece.outer, tile_.columns, [&](const Range& panel) {
        right_.compute({piece.batch, panel, piece.ks}, bindings,
                       packed + (panel.begin - piece.outer.begin) * piece.ks.size(),
                       round_up(panel.size(), tile_.lanes));
      });
    }
    if (blocks_.interleaves) tile_.interleave(packed, piece.ks.size());
  }

  Panels panels_for(const Share& block, const Share& share, const Bindings& bindings,
                    Workspace& space) const {
    const Piece piece = operand_piece(block, kColumns);
    if (!blocks_.packs) {
      const Block right = right_.block(piece, bindings, space.right);
      return {right.base + right.outer[0] + right.k_offsets[0], right_.k_stride().value_or(0)};
    }
    const int64_t depth = blocks_.keeps_right ? size_.k_size : blocks_.k_size;
    float* packed = space.packed.reserve<float>(round_up(depth, kPairedK) * blocks_.width) +
                    (blocks_.keeps_right ? piece.ks.begin * blocks_.width : 0);
    if (!has_panels(block, share)) pack(packed, piece, bindings, space);
    return {packed, 0, blocks_.interleaves};
  }

  /// A strip fetches them with its last block of the K, or with the last few if those follow one
  /// another.
  void look_to_epilogue(const Share& block, const Bindings& bindings, Lookahead& ahead) const {
    const int64_t parts = blocks_.strip < blocks_.rows
                              ? 1
                              : std::min<int64_t>(ceil_div(size_.k_size, blocks_.k_size), 4);
    const int64_t part = parts - 1 - ceil_div(size_.k_size - block[kKs].end, blocks_.k_size);
    if (part < 0) return;
    const Range rows = share_of(block[kStrips], parts, part);
    for (const auto& [buffer, offset, batch_stride, row_stride, bytes, is_contended] :
         epilogue_streams_) {
      const auto* first =
          static_cast<const std::byte*>(bindings.addresses[buffer]) +
          (offset + block[kBatches].begin * batch_stride + block[kColumns].begin) * bytes;
      const int64_t together = row_stride == block[kColumns].size() ? rows.size() : 1;
      for (int64_t row = rows.begin; row < rows.end; row += together)
        ahead.add(first + row * row_stride * bytes, together * block[kColumns].size() * bytes,
                  is_contended);
    }
  }

  /// The next strip of the left operand, and this strip's share of the right one's next block.
  void look_to_operands(const Share& block, const Share& next, const Share& share,
                        const Bindings& bindings, Lookahead& ahead) const {
    // Long runs that a processor foresees by itself are worth fetching only when they are first
    // read, and may be in no cache.
    if (left_.streams() && (!left_.runs_along_k() || next[kColumns].begin == share[kColumns].begin))
      left_.look_ahead(operand_piece(next, kStrips), bindings, ahead);
    if (!right_.streams()) return;
    const std::optional<Share> later = block_after(block, share, kKs);
    if (!later || has_panels(*later, share)) return;
    right_.look_ahead(operand_piece(*later, kColumns), bindings, ahead,
                      (block[kStrips].begin - block[kRows].begin) / blocks_.strip,
                      ceil_div(block[kRows].size(), blocks_.strip));
  }

  void multiply(float* result, const Share& block, const std::optional<Share>& next,
                const Share& share, const Bindings& bindings, Workspace& space) const {
    if (block[kStrips].begin == block[kRows].begin)
      space.panels = panels_for(block, share, bindings, space);
    const int64_t rows = block[kStrips].size(), k_size = block[kKs].size();
    Block left = left_.block(operand_piece(block, kStrips), bindings, space.left);
    if (blocks_.turns_left) {
      left = tile_.turn(space.turned.reserve<float>(round_up(rows, kTileRows) * (k_size + 2)),
                        space.turned_tables.reserve<int64_t>(rows + k_size), left, rows, k_size);
    }
    space.ahead.clear();
    look_to_epilogue(block, bindings, space.ahead);
    if (next && !blocks_.is_thin) look_to_operands(block, *next, share, bindings, space.ahead);
    tile_.multiply(result, block[kKs].begin > 0, left, space.panels, rows, block[kColumns].size(),
                   k_size, space.ahead, space.ahead.size());
  }

  void run_block(const Share& block, const std::optional<Share>& next, const Share& share,
                 const Bindings& bindings, Workspace& space) const {
    const Range& columns = block[kColumns];
    const int64_t stride = round_up(columns.size(), tile_.lanes);
    // With one block of the K, every strip has the same place. The epilogue may read past the end.
    const bool keeps_sums = size_.k_size > blocks_.k_size;
    float* result = space.result.reserve<float>(
        (keeps_sums ? blocks_.rows : blocks_.strip) * blocks_.width + kStrip);
    if (keeps_sums) result += (block[kStrips].begin - block[kRows].begin) * stride;
    if (blocks_.takes_dots) {
      tile_.dots(result, block[kKs].begin > 0,
                 left_.block(operand_piece(block, kStrips), bindings, space.left),
                 right_.block(operand_piece(block, kColumns), bindings, space.right),
                 block[kStrips].size(), columns.size(), block[kKs].size());
    } else {
      multiply(result, block, next, share, bindings, space);
    }
    if (block[kKs].end == size_.k_size)
      epilogue_.run({block[kBatches].begin, block[kStrips], columns, result, stride}, bindings);
  }

  GemmTile tile_;
  GemmSize size_;
  Pieces pieces_;
  GemmOperand left_, right_;
  TileProgram epilogue_;
  std::vector<EpilogueStream> epilogue_streams_;
  int64_t batch_parts_ = 1, row_parts_ = 1, column_parts_ = 1;
  GemmBlocks blocks_;
};

}  // namespace

std::unique_ptr<Routine> make_gemm(const Kernel& kernel, const std::vector<Slot>& slots) {
  return std::make_unique<Gemm>(kernel, slots);
}

}  // namespace surefit::cpu
